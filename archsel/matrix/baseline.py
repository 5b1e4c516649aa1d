"""Which GPUs a new release has lost since an old one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..binary import verdict
from ..binary.fatbin import Container
from ..binary.scan import Scan, matches
from ..cuda import catalog, coverage, products
from ..cuda.targets import Arch, Gpu, Pair
from ..diagnostics import ArchselError, Diagnostic

Reach = dict[str, dict[Gpu, str]]  # for each file, each known GPU's verdict

_KNOWN_GPUS = [gpu for gpu in products.every_gpu() if gpu.name]


class Built(NamedTuple):
    path: str
    release: Pair
    narrow: Sequence[str]  # patterns of the deliberately narrow modules
    reach: Reach


def chart(containers: Sequence[Container]) -> dict[Gpu, str]:
    return {gpu: verdict.judge(containers, gpu.capability, None).verdict for gpu in _KNOWN_GPUS}


def read(path: str, progress: Callable[[str], None]) -> Reach:
    reach: Reach = {}

    def visit(name: str, containers: list[Container]) -> None:
        if verdict.any_kernels(containers):
            reach[name] = chart(containers)

    Scan(visit, progress=progress).path(path)
    if not reach:
        raise ArchselError("no-gpu-code", f"the baseline {path} has no GPU code, so there is nothing to compare")
    return reach


def _overall(reach: Reach, gpu: Gpu, narrow: Sequence[str]) -> str:
    broad = [gpus for path, gpus in reach.items() if not matches(path, narrow)] or reach.values()
    verdicts = sorted((gpus[gpu] for gpus in broad), key=coverage.VERDICTS.index) or ["none"]
    return "partial" if verdicts[0] == "none" != verdicts[-1] else verdicts[0]


def regressions(baseline: str, old: Reach, artifacts: list[Built]) -> list[Diagnostic]:
    """A cell may lose a GPU that its toolkit cannot build for, so long as another cell still serves it."""
    findings = []
    for gpu in _KNOWN_GPUS:
        changes = [(new, _overall(old, gpu, new.narrow), _overall(new.reach, gpu, new.narrow)) for new in artifacts]
        worse = [(new, was, now) for new, was, now in changes if not coverage.meets(now, was)]
        releases = catalog.releases_building(Arch(gpu.capability))
        served_elsewhere = any(coverage.meets(now, "jit") for _, _, now in changes)
        for new, was, now in worse:
            if served_elsewhere and new.release not in releases:
                continue
            message = f"{gpu} was {was} in {baseline}, and is {now} in {new.path}"
            help = f"add {Arch(gpu.capability).dotted} to the targets of a cell with {catalog.release_range(releases)}"
            findings.append(Diagnostic("lost-gpu", "warning" if now == "jit" else "error", message, help))
    return findings

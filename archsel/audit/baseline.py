"""Which GPUs a new release has lost since an old one."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import NamedTuple

from ..binary.found import Binary, Broken
from ..binary.sniff import matches
from ..binary.walk import Reading, walk
from ..cuda import catalog, products
from ..cuda.coverage import Verdict
from ..cuda.machines import Gpu, Machine
from ..cuda.targets import Arch, Pair, are_specific
from ..diagnostics import ArchselError, Diagnostic, failure, warning
from ..text import listed
from ..verdict.kernels import Kernels
from ..verdict.names import family

_KNOWN_GPUS = [gpu for gpu in products.every_gpu() if gpu.name]


class Reach(NamedTuple):
    """One binary."""

    path: str
    verdicts: dict[Gpu, Verdict]
    is_optional: bool
    targets: frozenset[str]
    bytes: int  # of GPU code


class Built(NamedTuple):
    """One new release, or one of its several builds."""

    path: str
    files: Sequence[Reach]
    releases: Collection[Pair] = ()  # the toolkits that it is meant to be built with
    narrow: Sequence[str] = ()  # patterns of the deliberately narrow modules


def reach(binary: Binary) -> Reach:
    kernels = Kernels(binary)
    verdicts = {gpu: kernels.assess(Machine(gpu), spare_optional=True).verdict for gpu in _KNOWN_GPUS}
    size = sum(container.extent.size for container in binary.containers)
    return Reach(binary.path, verdicts, are_specific(kernels.targets), frozenset(map(str, kernels.targets)), size)


def read(path: str, only: Sequence[str], progress: Callable[[str], None] | None) -> list[Reach]:
    if not path:
        raise ArchselError("bad-argument", "the baseline is empty, so it would let anything pass")
    files = []
    for found in walk([path], Reading(only, progress=progress)):
        if isinstance(found, Broken):
            raise found.error
        if isinstance(found, Binary):
            files.append(reach(found))
    if not files:
        raise ArchselError("no-gpu-code", f"the baseline {path} has no GPU code, so there is nothing to compare")
    return files


def regressions(baseline: str, old: Sequence[Reach], builds: Sequence[Built]) -> Iterator[Diagnostic]:
    """A build may lose a GPU that its toolkit cannot build for, so long as another still serves it."""
    worse = defaultdict(list)
    for gpu in _KNOWN_GPUS:
        changes = [(new, _overall(old, gpu, new.narrow), _overall(new.files, gpu, new.narrow)) for new in builds]
        served_elsewhere = any(now >= Verdict.JIT for _, _, now in changes)
        releases = catalog.releases_building(Arch(gpu.capability))
        for new, was, now in changes:
            excused = served_elsewhere and new.releases and not set(new.releases).intersection(releases)
            if now < was and not excused:
                worse[new.path, was, now, catalog.release_range(releases)].append(gpu)
    for (path, was, now, toolkits), gpus in worse.items():
        were, are = ("was", "is") if len(gpus) == 1 else ("were", "are")
        message = f"{listed(gpus, 9)} {were} {was} in {baseline}, and {are} {now} in {path}"
        help = f"add {catalog.capability_list(gpu.capability for gpu in gpus)} to a build with {toolkits}"
        yield (warning if now == Verdict.JIT else failure)("lost-gpu", message, help)


def _overall(files: Sequence[Reach], gpu: Gpu, narrow: Sequence[str]) -> Verdict:
    broad = [file for file in files if not matches(file.path, narrow)] or files
    needed = [file for file in broad if not file.is_optional] or broad
    best: dict[str, Verdict] = {}
    for file in needed:
        best[family(file.path)] = max(file.verdicts[gpu], best.get(family(file.path), Verdict.NONE))
    worst = min(best.values(), default=Verdict.NONE)
    return Verdict.PARTIAL if worst == Verdict.NONE and any(best.values()) else worst

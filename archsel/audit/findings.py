"""What is wrong with a built file, in words, for `inspect` and `matrix verify`."""

from __future__ import annotations

from collections.abc import Sequence

from ..binary import verdict
from ..binary.fatbin import Container
from ..cuda import catalog, coverage
from ..cuda.drivers import Driver
from ..cuda.targets import Gpu, Target, machine_code, names
from ..diagnostics import Diagnostic, warning
from ..plan.formats import spec_text
from .audience import rebuild_advice


def gpu_finding(
    path: str,
    containers: Sequence[Container],
    outcome: verdict.FileOutcome,
    gpu: Gpu,
    driver: Driver | None,
    level: str,
) -> Diagnostic:
    has = names(outcome.has) or "no loadable image"
    code, message = {
        "none": ("no-kernel-image", f"{path} cannot run on {gpu}: it has {has}; {outcome.reason}"),
        "partial": (
            "partial",
            f"{path} runs only in part on {gpu}: {outcome.failing} of its {len(containers)} containers have "
            f"kernels that cannot run, with {has}; {outcome.reason}",
        ),
        "jit": ("needs-jit", f"{path} runs on {gpu} only by compiling {outcome.target}: it has {has}"),
    }[outcome.verdict]
    spec, toolkits = rebuild_advice(_sayable(verdict.held(containers)), gpu, driver)
    severity = "warning" if coverage.meets(outcome.verdict, level) else "error"
    return Diagnostic(code, severity, message, _rebuild(spec, toolkits))


def target_findings(
    path: str, containers: Sequence[Container], required: Sequence[Target]
) -> tuple[list[Target], list[Diagnostic]]:
    missing, patchy = verdict.shortfall(containers, required)
    findings = []
    if missing:
        message = (
            f"{path} lacks {names(missing)}: it has {names(sorted(verdict.held(containers))) or 'no loadable image'}"
        )
        releases = [r for r in catalog.RELEASES if all(r in catalog.releases_building(t.arch) for t in required)]
        toolkits = catalog.release_range(releases) if releases else "more than one toolkit"
        findings.append(Diagnostic("missing-target", "error", message, _rebuild(spec_text(required), toolkits)))
    if patchy:
        findings.append(
            warning("patchy-target", f"{path} has {names(patchy)} in only some of its containers with kernels")
        )
    return missing, findings


def _sayable(targets: set[Target]) -> list[Target]:
    """PyTorch's list has no PTX without its machine code."""
    return [*targets, *(machine_code(target.arch) for target in targets)]


def _rebuild(spec: str, toolkits: str) -> str:
    return f'rebuild with TORCH_CUDA_ARCH_LIST="{spec}" and {toolkits}'

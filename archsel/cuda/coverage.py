"""The one rule for which image a GPU runs."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import NamedTuple

from . import catalog, drivers
from .drivers import Driver
from .targets import Arch, Pair, Target, dotted, machine_code, version_text

VERDICTS = ("none", "partial", "jit", "native")  # from worst to best

_SPECIFICITY = {"": 0, "f": 1, "a": 2}


def same_gpu(one: int, other: int) -> bool:
    return one == other or (one in catalog.THOR and other in catalog.THOR)


def runs_on(target: Target, capability: int) -> bool:
    number, suffix = target.arch
    if same_gpu(number, capability):
        return True
    if number > capability or suffix == "a":
        return False
    if target.is_ptx and not suffix:
        return True
    # Tegra is outside NVIDIA's promise of compatibility within a major, both ways.
    return number // 10 == capability // 10 and not {number, capability} & catalog.TEGRA


def chosen(targets: Iterable[Target], capability: int) -> Target | None:
    """The driver's pick: machine code before PTX, then the highest number, then the most specific."""

    def rank(target: Target) -> tuple[bool, int, int]:
        number, suffix = target.arch
        return not target.is_ptx, capability if same_gpu(number, capability) else number, _SPECIFICITY[suffix]

    return max((target for target in targets if runs_on(target, capability)), key=rank, default=None)


def served(targets: Iterable[Target]) -> set[int]:
    """The known capabilities that run one of these."""
    return {number for target in targets for number in catalog.CAPABILITIES if runs_on(target, number)}


def served_natively(targets: Iterable[Target]) -> set[int]:
    return served(target for target in targets if not target.is_ptx)


class Image(NamedTuple):
    target: Target
    toolkit: Pair | None  # what built it; None when unknown, and then no driver is too old


class Outcome(NamedTuple):
    verdict: str
    target: Target | None = None
    reason: str = ""


def judge(images: Iterable[Image], capability: int, driver: Driver | None) -> Outcome:
    toolkits = {image.target: image.toolkit for image in images}
    loadable = [t for t, toolkit in toolkits.items() if not driver or not toolkit or driver.loads(t.is_ptx, toolkit)]
    if target := chosen(loadable, capability):
        return Outcome("jit" if target.is_ptx else "native", target)
    if (target := chosen(toolkits, capability)) and (toolkit := toolkits[target]):
        needs = f"needs driver {drivers.lowest(target.is_ptx, toolkit)}"
        return Outcome("none", None, f"{target} from CUDA {version_text(toolkit)} {needs}, and this is {driver}")
    return Outcome("none", None, _why_not(sorted(toolkits), capability))


def meets(verdict: str, level: str) -> bool:
    return VERDICTS.index(verdict) >= VERDICTS.index(level)


def _why_not(targets: list[Target], capability: int) -> str:
    below = [target for target in targets if target.arch.number < capability]
    if not below:
        return "every target is for a newer GPU" if targets else "it holds only link-time IR, which no driver loads"
    nearest = max(below, key=lambda target: target.arch)
    number, suffix = nearest.arch
    if suffix:
        why = f"{nearest} runs only on {dotted(number)}{' and its family' if suffix == 'f' else ''}"
    elif number // 10 == capability // 10:
        why = f"{nearest} is not promised to run here, since Tegra needs its own machine code"
    else:
        why = f"{nearest} runs only on {number // 10}.x"
    return f"{why}, and no PTX reaches {dotted(capability)}"


def rebuilt(targets: Collection[Target], capability: int, driver: Driver | None) -> tuple[list[Target], list[Pair]]:
    """The targets that would also run natively on this GPU, and the toolkits that build them for this driver."""
    own = Arch(capability)
    releases = catalog.releases_building(own)
    releases = [release for release in releases if not driver or driver.loads(False, release)] or releases
    if not releases:
        return sorted({*targets, machine_code(own)}), []

    def built_by(release: Pair) -> set[Target]:
        toolkit = catalog.TOOLKITS[release]
        wanted = (catalog.renumbered_target(target, toolkit) for target in (*targets, machine_code(own)))
        return {target for target in wanted if target.arch in toolkit.archs}

    best = max(map(built_by, reversed(releases)), key=len)
    return sorted(best), [release for release in releases if len(built_by(release)) == len(best)]

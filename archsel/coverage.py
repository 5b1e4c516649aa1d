"""The one rule for which image a GPU runs."""

from __future__ import annotations

from collections.abc import Iterable

from . import catalog
from .arch import Target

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

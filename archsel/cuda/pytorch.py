"""Facts about PyTorch: the list that its parser takes, and its official builds."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from . import coverage
from .coverage import Verdict
from .machines import Machine
from .targets import Arch, Pair, machine_code

_PLAIN = (35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89)
_WITH_A = (90, 100, 103, 110, 120, 121)
ACCEPTED = frozenset({*map(Arch, _PLAIN + _WITH_A), *(Arch(number, "a") for number in _WITH_A)})


class Build(NamedTuple):
    """One of the builds on PyTorch's own index."""

    cuda: Pair
    x86_64: tuple[int, ...]
    aarch64: tuple[int, ...] = ()
    last_torch: str = ""  # empty while it is still made

    @property
    def name(self) -> str:
        return "cu{}{}".format(*self.cuda)

    def serves(self, machine: Machine, arm: bool) -> bool:
        targets = [machine_code(Arch(number)) for number in (self.aarch64 if arm else self.x86_64)]
        return coverage.assess(coverage.images(targets, self.cuda), machine).verdict == Verdict.NATIVE


BUILDS = (
    Build((11, 8), (37, 50, 60, 70, 75, 80, 86, 90), last_torch="2.7"),
    Build((12, 6), (50, 60, 70, 75, 80, 86, 90), (80, 90)),
    Build((12, 8), (70, 75, 80, 86, 90, 100, 120), last_torch="2.10"),
    Build((12, 9), (75, 80, 86, 90, 100, 120), (80, 90, 100, 120)),
    Build((13, 0), (75, 80, 86, 90, 100, 120), (80, 90, 100, 110, 120)),
    Build((13, 2), (75, 80, 86, 90, 100, 120), (80, 90, 100, 110, 120)),
)


def builds_for(machines: Collection[Machine], arm: bool = False) -> list[Build]:
    """The current builds that serve every machine; failing that, the discontinued ones."""
    serving = [build for build in BUILDS if all(build.serves(machine, arm) for machine in machines)]
    return [build for build in serving if not build.last_torch] or serving

"""Facts about PyTorch: the list that its parser takes, and its official builds."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import NamedTuple

from . import catalog, coverage
from .coverage import Verdict
from .drivers import Need, for_code
from .machines import Machine
from .targets import Arch, Pair, machine_code, version_text

_PLAIN = (35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89)
_WITH_A = (90, 100, 103, 110, 120, 121)
ACCEPTED = frozenset({*map(Arch, _PLAIN + _WITH_A), *(Arch(number, "a") for number in _WITH_A)})


class Build(NamedTuple):
    """One of the builds on PyTorch's own index."""

    cuda: Pair
    x86_64: tuple[int, ...]
    aarch64: tuple[int, ...]
    torches: tuple[Pair, Pair]  # the first and last release that is known to have it
    is_current: bool = True

    @property
    def name(self) -> str:
        return "cu{}{}".format(*self.cuda)

    @property
    def last_torch(self) -> str:
        """Empty while it is still made."""
        return "" if self.is_current else version_text(self.torches[1])

    @property
    def need(self) -> Need:
        return for_code(False, self.cuda)

    def has(self, torch: str) -> bool:
        release = re.fullmatch(r"(?P<major>[0-9])\.(?P<minor>[0-9]{1,2})\.[0-9]+", torch)
        return bool(release and self.torches[0] <= (int(release["major"]), int(release["minor"])) <= self.torches[1])

    def serves(self, machine: Machine, arm: bool | None) -> bool:
        numbers = self.aarch64 if (_comes_with_arm(machine) if arm is None else arm) else self.x86_64
        targets = (machine_code(Arch(number)) for number in numbers)
        return (
            coverage.verdict_of(targets, self.cuda, Machine(machine.gpu, machine.driver, machine.seen))
            == Verdict.NATIVE
        )


_FROM_TURING = (75, 80, 86, 90, 100, 120)
BUILDS = (
    Build((11, 8), (37, 50, 60, 70, 75, 80, 86, 90), (), ((2, 0), (2, 7)), is_current=False),
    Build((12, 6), (50, 60, 70, 75, 80, 86, 90), (80, 90), ((2, 6), (2, 14))),
    Build((12, 8), (70, *_FROM_TURING), (), ((2, 8), (2, 10)), is_current=False),
    Build((12, 9), _FROM_TURING, (80, 90, 100, 120), ((2, 13), (2, 13))),
    Build((13, 0), _FROM_TURING, (80, 90, 100, 110, 120), ((2, 11), (2, 14))),
    Build((13, 2), _FROM_TURING, (80, 90, 100, 110, 120), ((2, 13), (2, 14))),
)


def builds_for(machines: Collection[Machine], arm: bool | None = None) -> list[Build]:
    """Those that serve every machine. Unless `arm` tells, each GPU is taken to have its usual processor."""
    return [build for build in BUILDS if all(build.serves(machine, arm) for machine in machines)]


def _comes_with_arm(machine: Machine) -> bool:
    return machine.capability in {*catalog.TEGRA, 121} or bool(re.search("G[HB][23]00", machine.gpu.name.upper()))

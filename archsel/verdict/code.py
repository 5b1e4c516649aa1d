"""A build's GPU code, apart from the file that holds it."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from ..cuda import coverage
from ..cuda.coverage import Assessment, Image
from ..cuda.machines import Machine
from ..cuda.targets import Pair, Target


class Code(NamedTuple):
    """A build, as far as advice needs to know it."""

    parts: Collection[Collection[Image]]  # each must run
    targets: frozenset[Target]
    toolkit: Pair | None = None
    for_torch: bool = False

    @classmethod
    def of(cls, targets: Collection[Target], toolkit: Pair | None) -> Code:
        return cls([coverage.images(targets, toolkit)], frozenset(targets), toolkit)

    def on(self, machine: Machine) -> Assessment:
        """The worst part's, with the need of the most demanding."""
        each = [coverage.assess(part, machine) for part in self.parts]
        need = max(filter(None, (assessment.need for assessment in each)), default=None)
        return min(each, key=lambda assessment: assessment.verdict)._replace(need=need)

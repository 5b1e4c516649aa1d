"""All that the reports need of one binary, taken while it is open."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..binary.container import PREFIXES
from ..binary.found import Binary
from ..cuda.machines import Machine
from ..cuda.targets import Arch, Pair, Target
from ..verdict.code import Code
from ..verdict.kernels import FileAssessment, Kernels
from ..verdict.names import is_nvidias


class Examined(NamedTuple):
    path: str
    package: str
    containers: int
    counts: dict[str, int]  # how many containers hold each target
    toolkit: Pair | None
    uses_torch: bool
    # The rest is filled in only when something is checked.
    targets: frozenset[Target] = frozenset()  # of the code that decides verdicts
    assessments: dict[Machine, FileAssessment] = {}  # noqa: RUF012
    missing: Sequence[Target] = ()
    patchy: Sequence[Target] = ()

    @property
    def is_nvidias(self) -> bool:
        return is_nvidias(self.path)

    def code(self, machine: Machine) -> Code:
        return Code(self.assessments[machine].deciding, self.targets, self.toolkit, self.uses_torch)


def examine(binary: Binary, machines: Iterable[Machine] = (), required: Sequence[Target] = ()) -> Examined:
    containers = binary.containers
    tally: Counter[tuple[int, Arch]] = Counter()
    for container in containers:
        tally.update({(entry.kind, entry.arch) for entry in container.entries})
    order = list(PREFIXES)
    counts = {
        f"{PREFIXES[kind]}_{arch}": tally[kind, arch]
        for kind, arch in sorted(tally, key=lambda key: (order.index(key[0]), key[1]))
    }
    listing = Examined(binary.path, binary.package, len(containers), counts, binary.toolkit, binary.uses_torch)
    if not (machines := list(machines)) and not required:
        return listing
    kernels = Kernels(binary)
    missing, patchy = kernels.shortfall(required)
    assessments = {machine: kernels.assess(machine) for machine in machines}
    return listing._replace(targets=kernels.targets, assessments=assessments, missing=missing, patchy=patchy)

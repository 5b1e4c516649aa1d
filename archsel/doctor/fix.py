"""`doctor --fix`: carries out the cures of a report's errors."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from .. import shell
from ..diagnostics import ArchselError, Diagnostic, Remedy, failure, first_remedy, warning
from ..process import children
from ..selection.machines import this_machine
from ..spec.gpus import Machines
from . import rebuild
from .report import DoctorReport

MOST_ROUNDS = 5


class Step(NamedTuple):
    remedy: Remedy
    is_torchs: bool  # the others build against its result

    @property
    def lines(self) -> list[str]:
        return shell.lines(self.remedy.commands, self.remedy.variables)

    @property
    def fetches_a_toolkit(self) -> bool:
        return any(command[0] == shell.ARCHSEL and "--download" in command for command in self.remedy.commands)


def with_this_machine(named: Machines) -> Machines:
    """A cure for other GPUs must not cost the ones here."""
    if not any(machine.seen for machine in named[0]):
        with suppress(ArchselError):  # there is no GPU
            machines, notes = this_machine()
            return [*machines, *named[0]], [*named[1], *notes]
    return named


def steps_for(report: DoctorReport) -> list[Step]:
    """torch first, and only once."""
    remedies = [first_remedy(note.ways) for note in report.notes if note.severity == "error"]
    of_torch = (case for case in report._cases if case.judged.is_torch)
    torchs = {first_remedy(ways).commands for case in of_torch for ways in case.fixes}
    found = {remedy.commands: Step(remedy, remedy.commands in torchs) for remedy in remedies if remedy.commands}
    first = [step for step in found.values() if step.is_torchs][:1]
    return [*first, *(step for step in found.values() if not step.is_torchs)]


def carry_out(steps: Sequence[Step], download: bool, say: Callable[[str], None]) -> Iterator[Diagnostic]:
    for step in steps:
        variables = dict(step.remedy.variables) | ({"ARCHSEL_DOWNLOAD": "1"} if download else {})
        for command in step.remedy.commands:
            say(f"archsel: running {shell.lines([command])[0]}")
            if trouble := children.attended(shell.resolved(command), variables):
                yield warning("cure-failed", f"{shell.lines([command])[0]} {trouble}", "its own output says why")
                if step.is_torchs:
                    return
                break


def losses(before: DoctorReport, after: DoctorReport) -> Iterator[Diagnostic]:
    """A package that was built again without its kernels would pass for healthy."""
    remaining = {package.name for package in after.packages}
    for case in before._cases:
        package = case.judged.package
        was_built = any(module.targets for module in case.judged.modules) and not case.judged.is_nvidias
        keeps_its_name = package.version or rebuild.is_in_place(package)
        if was_built and any(case.fixes) and keeps_its_name and package.name not in remaining:
            help = "its build left out the kernels; see which of its settings turns CUDA on"
            yield failure("no-gpu-code", f"{package.name} has no GPU code any more", help)

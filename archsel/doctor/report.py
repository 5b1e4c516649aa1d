"""The result of `doctor`, as attributes, text and JSON."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from ..audit.report import Report, plain
from ..cuda.coverage import Verdict
from ..cuda.machines import Machine
from ..cuda.targets import dotted
from ..diagnostics import Diagnostic, Way, first_remedy, ways_text
from ..pyenv.python import Environment
from ..text import counted, names, printable, table
from ..verdict.packages import Judged, Outcome


class Case(NamedTuple):
    """One package, with an outcome and the ways to cure it for each machine."""

    judged: Judged
    outcomes: list[Outcome]
    fixes: list[tuple[Way, ...]]

    @property
    def worst(self) -> Outcome:
        return min(self.outcomes, key=lambda outcome: outcome.verdict)


class PackageVerdict(NamedTuple):
    capability: str
    verdict: str
    reason: str | None
    fix: str | None
    commands: list[list[str]]
    variables: dict[str, str]


class PackageReport(NamedTuple):
    name: str
    version: str | None
    targets: tuple[str, ...]
    gpus: tuple[PackageVerdict, ...]


class DoctorReport(Report):
    def __init__(
        self, environment: Environment, machines: Sequence[Machine], cases: Iterable[Case], notes: Iterable[Diagnostic]
    ) -> None:
        super().__init__(notes)
        self._environment, self._machines = environment, machines
        self._cases = sorted(
            cases, key=lambda case: (case.worst.verdict, not case.judged.is_torch, case.judged.is_nvidias)
        )
        self.environment = str(environment.path)
        self.packages = tuple(map(self._package, self._cases))

    def adding(self, notes: Iterable[Diagnostic]) -> DoctorReport:
        return DoctorReport(self._environment, self._machines, self._cases, [*self.notes, *notes])

    def _package(self, case: Case) -> PackageReport:
        gpus = tuple(map(_verdict, self._machines, case.outcomes, case.fixes))
        package = case.judged.package
        return PackageReport(package.name, package.version, tuple(map(str, case.judged.targets)), gpus)

    def _facts(self) -> dict[str, Any]:
        return {"environment": self.environment, "packages": plain(self.packages)}

    def _lines(self) -> Iterator[str]:
        version = f" (Python {self._environment.version})" if self._environment.version else ""
        machines = [f"{m.gpu}, driver {m.driver_text}" if m.driver else str(m.gpu) for m in self._machines]
        yield table([("environment", self.environment + version), *(("machine", machine) for machine in machines)])
        yield ""
        troubled = [case for case in self._cases if case.worst.verdict != Verdict.NATIVE]
        healthy = [case.judged for case in self._cases[len(troubled) :] if not case.judged.notes]
        rows = []
        for case in troubled:
            verdicts = (str(outcome.verdict) for outcome in case.outcomes)
            rows.append((str(case.judged.package), *verdicts, _gist(case.worst)))
        if rows and len(self._machines) > 1:
            rows.insert(0, ("", *(machine.gpu.label for machine in self._machines), ""))
        yield from table(rows).splitlines()
        if healthy:
            others = f" and {counted(len(healthy) - 1, 'other')} run" if len(healthy) > 1 else " runs"
            yield printable(f"{healthy[0].package}{others} natively")
        if not self._cases:
            yield "no package here has GPU code" + (" that could be read" if self.notes else "")
        if self._failures:
            yield ""


def _gist(outcome: Outcome) -> str:
    """The finding below has the whole of a load's fault."""
    return outcome.fault.meaning if outcome.fault else outcome.reason


def _verdict(machine: Machine, outcome: Outcome, ways: Sequence[Way]) -> PackageVerdict:
    facts = dotted(machine.capability), str(outcome.verdict), outcome.reason or None, ways_text(ways) or None
    return PackageVerdict(*facts, **first_remedy(ways).to_dict())


def file_table(report: DoctorReport) -> str:
    """For --verbose."""
    rows = []
    for case in report._cases:
        rows.append((str(case.judged.package), *("" for _ in report._machines), ""))
        for module in case.judged.modules:
            path = module.path
            for site in report._environment.sites:
                path = path.removeprefix(f"{site}{os.sep}")
            verdicts = (str(found.verdict) for found in module.assessments.values())
            rows.append((f"  {path}", *verdicts, names(sorted(module.targets))))
    return table(rows)

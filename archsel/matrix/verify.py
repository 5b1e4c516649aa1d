"""Holds each cell's built artifact to its targets and promises, and to an earlier release."""

from __future__ import annotations

import glob
import os
from collections.abc import Callable

from ..audit.findings import gpu_finding, target_findings
from ..binary import verdict
from ..binary.fatbin import Container
from ..binary.scan import Scan, matches
from ..cuda import coverage
from ..cuda.targets import Target, names
from ..cuda.versions import parse_cuda
from ..diagnostics import ArchselError, Diagnostic, Place, warning
from ..plan.plan import Plan
from . import baseline
from .file import PLACEHOLDER
from .model import Cell, Matrix, Promise
from .report import Answer, MatrixReport, Verdicts, record

Progress = Callable[[str], None]


def verify(checked: MatrixReport, old_path: str | None, progress: Progress) -> MatrixReport:
    matrix = checked.matrix
    if not matrix.artifact:
        help = "add one, as in `artifact: dist/cu{cuda_nodot}/*.whl`"
        raise ArchselError("faulty-file", "verify needs an `artifact` pattern", help, place=Place(matrix.path, 1))
    template, place = matrix.artifact
    old = baseline.read(old_path, progress) if old_path else None
    findings, rows = list(checked.notes), []
    artifacts: dict[object, _Artifact] = {}
    owners: dict[str, Cell] = {}
    for cell, expected in checked.cells:
        pattern = _pattern(matrix, template, place, cell)
        paths = sorted(glob.glob(pattern, recursive=True))
        if not paths:
            help = "build it, or exclude the cell; the pattern starts at the matrix file's folder"
            findings.append(
                Diagnostic("missing-artifact", "error", f"{cell} has no artifact at {pattern}", help, place=place)
            )
        answer = Answer(expected.plan, expected.problem or ("" if paths else "no artifact"), {})
        for path in paths:
            if owners.setdefault(path, cell) is not cell:
                message = f"{path} matches more than one cell, so a missing build could go unnoticed"
                findings.append(warning("shared-artifact", message, "name more axes in `artifact`").at(place))
            if not expected.plan:
                continue
            if (path, id(expected)) not in artifacts:
                artifact = artifacts[path, id(expected)] = _Artifact(path, cell, expected.plan, place, old is not None)
                artifact.read(progress)
                findings += artifact.findings
            artifact = artifacts[path, id(expected)]
            for gpu, (worst, kept) in artifact.verdicts.items():
                record(answer.verdicts, gpu, worst, kept)
            answer = answer._replace(problem=answer.problem or artifact.problem)
        rows.append((cell, answer))
    if old_path and old:
        built = [
            baseline.Built(a.path, parse_cuda(a.cell.values["cuda"]), a.narrow, a.reach) for a in artifacts.values()
        ]
        findings += [finding.at(place) for finding in baseline.regressions(old_path, old, built)]
    return MatrixReport(matrix, rows, findings)


def _pattern(matrix: Matrix, template: str, place: Place, cell: Cell) -> str:
    values = {f"{key}_nodot": value.replace(".", "") for key, value in cell.values.items()} | cell.values
    if lacking := set(PLACEHOLDER.findall(template)) - set(values):
        raise ArchselError("faulty-file", f"artifact names {names(sorted(lacking))}, which {cell} lacks", place=place)
    filled = PLACEHOLDER.sub(lambda match: glob.escape(values[match[1]]), template)
    return os.path.join(glob.escape(os.path.dirname(matrix.path)), filled)


class _Artifact:
    """One built file, held to one cell. A module that a promise's `files` names answers to that promise alone."""

    def __init__(self, path: str, cell: Cell, plan: Plan, place: Place, charted: bool) -> None:
        self.path, self.cell, self.plan, self.place, self.charted = path, cell, plan, place, charted
        self.narrow = [pattern for promise in cell.promises for pattern in promise.files]
        self.findings: list[Diagnostic] = []
        self.verdicts: Verdicts = {}
        self.reach: baseline.Reach = {}
        self.problem = ""
        self._lacked: list[set[Target]] = []

    def read(self, progress: Progress) -> None:
        scan = Scan(self._visit, progress=progress)
        scan.path(self.path)
        for path, why in scan.unread.items():
            self.findings.append(warning("unread-file", f"{path} went unchecked: it is {why}").at(self.place))
        if not self.reach:
            self._fail("no-gpu-code", f"{self.path} has no GPU code", "check that the build found nvcc", self.place)
            return
        for promise in self.cell.promises:
            if not any(self._covers(promise, path) for path in self.reach):
                message = f"{self.path} has no file with kernels for this promise"
                self._fail("missing-module", message, "check the `files` patterns", promise.rule.place)
        lacked_by_all = set.intersection(*self._lacked)
        if lacked_by_all and all(matches(path, self.narrow) for path in self.reach):
            message = f"no file in {self.path} has {names(sorted(lacked_by_all))}"
            self._fail("missing-target", message, "build it with the cell's flags", self.cell.targets.place)

    def _fail(self, code: str, message: str, help: str, place: Place) -> None:
        self.findings.append(Diagnostic(code, "error", message, help, place=place))
        self.problem = self.problem or code.replace("-", " ")

    def _covers(self, promise: Promise, path: str) -> bool:
        return matches(path, promise.files) if promise.files else not matches(path, self.narrow)

    def _visit(self, path: str, containers: list[Container]) -> None:
        if not verdict.any_kernels(containers):
            return
        self.reach[path] = baseline.chart(containers) if self.charted else {}
        missing, findings = target_findings(path, containers, self.plan.targets)
        self._lacked.append(set(missing))
        if not matches(path, self.narrow):
            self.findings += [finding.at(self.cell.targets.place) for finding in findings]
            self.problem = self.problem or ("missing target" if missing else "")
        for promise in self.cell.promises:
            for gpu in promise.gpus if self._covers(promise, path) else ():
                outcome = verdict.judge(containers, gpu.capability, promise.driver)
                record(self.verdicts, gpu, outcome.verdict, kept := coverage.meets(outcome.verdict, promise.level))
                if not kept:
                    finding = gpu_finding(path, containers, outcome, gpu, promise.driver, promise.level)
                    self.findings.append(finding.at(promise.rule.place))

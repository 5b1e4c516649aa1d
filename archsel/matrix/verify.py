"""Holds each cell's built artifact to its targets and promises, and to an earlier release."""

from __future__ import annotations

import glob
import os
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from ..audit import baseline
from ..audit.files import Examined, examine
from ..audit.findings import gpu_findings, target_findings, unchecked
from ..binary.found import Binary, Broken, Unread
from ..binary.sniff import matches
from ..binary.walk import Reading, walk
from ..cuda import catalog
from ..cuda.targets import Pair, version_text
from ..cuda.versions import parse_cuda
from ..diagnostics import ArchselError, Diagnostic, Place, failure, warning
from ..plan.plan import Plan
from ..text import listed, names
from ..verdict.kernels import holds
from .file import MAX_PATTERN
from .model import PLACEHOLDER, Cell, Matrix, Promise, filled, placeholder
from .report import Answer, Kept, MatrixReport, worst_of

Progress = Callable[[str], None]


class _Question(NamedTuple):
    """One artifact, and all that a cell asks of it. A module that a promise's `files` names answers to that alone."""

    path: str
    only: tuple[str, ...]
    cuda: str
    plan: Plan
    promises: tuple[tuple[Promise, tuple[str, ...]], ...]  # each with its `files`, filled in
    targets_place: Place

    @property
    def narrow(self) -> list[str]:
        return [pattern for _, files in self.promises for pattern in files]


class _Claim(NamedTuple):
    """The files that a cell takes for its build."""

    paths: tuple[str, ...]
    only: tuple[str, ...]


class _Verified(NamedTuple):
    findings: list[Diagnostic]
    verdicts: list[Kept]
    reaches: list[baseline.Reach]

    @property
    def problem(self) -> str:
        """For the table, which shows a broken promise in its GPU's column."""
        codes = (finding.code for finding in self.findings if finding.severity == "error")
        return next((c.replace("-", " ") for c in codes if c not in ("no-kernel-image", "needs-jit", "partial")), "")


def verify(checked: MatrixReport, old_path: str | None, progress: Progress) -> MatrixReport:
    matrix = checked.matrix
    if not matrix.artifact:
        help = "add one, as in `artifact: dist/cu{cuda_nodot}/*.whl`"
        raise ArchselError("faulty-file", "verify needs an `artifact` pattern", help, place=Place(matrix.path, 1))
    template, place = matrix.artifact
    old = None if old_path is None else baseline.read(old_path, (), progress)
    findings, rows = list(checked.notes), []
    claims: dict[_Claim, list[Cell]] = defaultdict(list)
    verified: dict[_Question, _Verified] = {}
    for cell, expected in checked.cells:
        pattern = _pattern(matrix, template, place, cell)
        paths = sorted(glob.glob(pattern, recursive=True))
        if not paths:
            help = "build it, or exclude the cell; the pattern starts at the matrix file's folder"
            findings.append(failure("missing-artifact", f"{cell} has no artifact at {pattern}", help))
        questions = [_question(path, cell, expected.plan) for path in paths] if expected.plan else []
        if questions:
            claims[_Claim(tuple(paths), questions[0].only)].append(cell)
        for question in questions:
            if question not in verified:
                verified[question] = _verify(question, old is not None, progress)
                findings += verified[question].findings
        results = [verified[question] for question in questions]
        problems = [expected.problem, "" if paths else "no artifact", *(result.problem for result in results)]
        verdicts = worst_of(kept for result in results for kept in result.verdicts)
        rows.append((cell, Answer(expected.plan, next(filter(None, problems), ""), verdicts)))
    findings += _shared_artifacts(claims)
    if old_path and old:
        findings += baseline.regressions(old_path, old, _builds(verified))
    return MatrixReport(matrix, rows, [finding.at(place) for finding in findings])


def _shared_artifacts(claims: dict[_Claim, list[Cell]]) -> Iterator[Diagnostic]:
    """Find files that stand for several cells. Each cell is a build, so with fewer files than cells one is missing."""
    help = "name more axes in `artifact` or `only`"
    owned: set[tuple[str, tuple[str, ...]]] = set()
    for claim, cells in claims.items():
        files = {(path, claim.only) for path in claim.paths}
        who = listed(claim.paths, 3)
        if len(files) < len(cells):
            message = f"{len(cells):,} cells have only {who} between them, so a build is missing"
            yield failure("shared-artifact", message, [help, "exclude the cells that build nothing"])
        elif len(cells) > 1 or files & owned:
            yield warning("shared-artifact", f"several cells match {who}, so each file was held to them all", help)
        owned |= files


def _pattern(matrix: Matrix, template: str, place: Place, cell: Cell) -> str:
    named = PLACEHOLDER.findall(template)
    if lacking := [name for name in named if placeholder(name, cell.values) is None]:
        raise ArchselError("faulty-file", f"artifact names {names(lacking)}, which {cell} lacks", place=place)
    if len(pattern := filled(template, cell.values, glob.escape)) > MAX_PATTERN:
        raise ArchselError("too-large", f"artifact is longer than {MAX_PATTERN:,} characters for {cell}", place=place)
    return os.path.join(glob.escape(os.path.dirname(matrix.path)), pattern)


def _question(path: str, cell: Cell, plan: Plan) -> _Question:
    def fill(patterns: Sequence[str]) -> tuple[str, ...]:
        return tuple(filled(pattern, cell.values, glob.escape) for pattern in patterns)

    promises = tuple((promise, fill(promise.files)) for promise in cell.promises)
    return _Question(path, fill(cell.only), cell.values["cuda"], plan, promises, cell.targets.place)


def _verify(question: _Question, charted: bool, progress: Progress) -> _Verified:
    machines = dict.fromkeys(machine for promise, _ in question.promises for machine in promise.machines)
    files, reaches, unread = [], [], []
    for found in walk([question.path], Reading(question.only, progress=progress)):
        if isinstance(found, Broken):
            raise found.error
        if isinstance(found, Unread):
            unread.append(found)
        if isinstance(found, Binary):
            files.append(examine(found, machines, question.plan.targets))
            reaches += [baseline.reach(found)] if charted else []
    if not files and unread:
        return _Verified([unchecked(found, is_error=True) for found in unread], [], [])
    if not files:
        return _Verified([_no_code(question)], [], [])
    findings = [unchecked(found, found.is_essential) for found in unread]
    findings += [finding.at(question.targets_place) for finding in _build_findings(question, files)]
    verdicts = []
    for promise, patterns in question.promises:
        if patterns:
            covered = [file for file in files if matches(file.path, patterns)]
        else:
            covered = [file for file in files if not matches(file.path, question.narrow)]
        broken = list(gpu_findings(covered, promise.machines, promise.level))
        if not covered:
            message = f"{question.path} has no file with kernels for this promise"
            broken.append(failure("missing-module", message, "check the `files` patterns"))
        findings += [finding.at(promise.rule.place) for finding in broken]
        judged = ((machine, file.assessments[machine].verdict) for file in covered for machine in promise.machines)
        verdicts += [Kept(machine.gpu, verdict, verdict >= promise.level) for machine, verdict in judged]
    lacked = [target for target in question.plan.targets if all(target in file.missing for file in files)]
    if lacked and all(matches(file.path, question.narrow) for file in files):
        message = f"no file in {question.path} has {names(lacked)}"
        findings.append(failure("missing-target", message, "build it with the cell's flags").at(question.targets_place))
    return _Verified(findings, verdicts, reaches)


def _no_code(question: _Question) -> Diagnostic:
    if question.only:
        message = f"no file in {question.path} that matches {listed(question.only)} has GPU code"
        return failure("no-gpu-code", message, "check `only`, and that this cell was built")
    return failure("no-gpu-code", f"{question.path} has no GPU code", "check that the build found nvcc")


def _build_findings(question: _Question, files: Sequence[Examined]) -> Iterator[Diagnostic]:
    """Whether it was built as the cell says."""
    wanted, broad = question.plan.targets, [file for file in files if not matches(file.path, question.narrow)]
    yield from target_findings(broad, wanted)
    for file in broad:
        if extra := sorted(target for target in file.targets if not holds(wanted, target)):
            message = f"{file.path} also has {names(extra)}, which the cell does not ask for"
            yield warning("extra-target", message, "check that the build takes its targets from the cell")
    for file in files:
        if file.toolkit and not file.is_nvidias and not _is_from(file, file.toolkit, question.cuda):
            message = f"{file.path} was built with CUDA {version_text(file.toolkit)}, and its cell is {question.cuda}"
            yield failure("wrong-toolkit", message, "check which nvcc the build found, and `artifact` or `only`")


def _is_from(file: Examined, toolkit: Pair, cuda: str) -> bool:
    release = parse_cuda(cuda)
    if cuda.isdecimal():
        return toolkit[0] == release[0]
    if {toolkit, release} <= set(catalog.RELEASES) and all(target.is_ptx for target in file.targets):
        return catalog.RELEASES[toolkit].ptx_isa == catalog.RELEASES[release].ptx_isa  # which two releases may share
    return toolkit == release


def _builds(verified: dict[_Question, _Verified]) -> list[baseline.Built]:
    """The cells that share an artifact are one build."""
    by_path = defaultdict(list)
    for question in verified:
        by_path[question.path].append(question)
    return [
        baseline.Built(
            path,
            [reach for question in questions for reach in verified[question].reaches],
            {parse_cuda(question.cuda) for question in questions},
            [pattern for question in questions for pattern in question.narrow],
        )
        for path, questions in by_path.items()
    ]

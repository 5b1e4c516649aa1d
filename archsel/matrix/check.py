"""Proves a matrix before anything is built."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator

from ..audit.audience import rebuild_advice
from ..cuda import catalog, coverage
from ..cuda.targets import Gpu, Toolkit, names, version_text
from ..cuda.versions import catalog_toolkit
from ..diagnostics import CHECK_FAILED, ArchselError, Diagnostic, Place, quoted, warning
from ..plan.fit import narrow_ptx_warnings, resolve
from ..plan.plan import Plan
from ..selection.plans import load_preset
from ..spec.expand import Host
from .model import Cell, Matrix, Promise, Targets, expand
from .report import Answer, MatrixReport, Verdicts, record


def check(matrix: Matrix) -> MatrixReport:
    cells, unused = expand(matrix)
    if not cells:
        raise ArchselError("faulty-file", "every cell is excluded", place=matrix.excludes[0].place)
    findings = [*matrix.notes, *unused]
    toolkits = {value: catalog_toolkit(value, []) for value in matrix.axes["cuda"]}
    plans: dict[object, Plan | None] = {}
    answers: dict[object, Answer] = {}
    rows = []
    for cell in cells:
        # Cells differ mostly in axes that change no answer.
        toolkit = toolkits[cell.values["cuda"]]
        build = toolkit.release, id(cell.targets)
        if build not in plans:
            plans[build] = _plan(cell.targets, toolkit, os.path.dirname(matrix.path), findings)
        question = build, *map(id, cell.promises)
        if question not in answers:
            answers[question] = _answer(plans[build], cell.promises, toolkit, findings)
        rows.append((cell, answers[question]))
    for cuda, family, value in dict.fromkeys(_compilers(cells)):
        findings += _host_compiler(toolkits[cuda], family, value, matrix.places[family, value])
    return MatrixReport(matrix, rows, findings)


def _plan(targets: Targets, toolkit: Toolkit, folder: str, findings: list[Diagnostic]) -> Plan | None:
    host = Host(toolkit, load_preset, folder=folder)
    try:
        picks, notes = resolve(targets.spec, host)
    except ArchselError:
        for token in targets.spec.tokens:  # one by one, so that each mistake is found in one run
            try:
                resolve(targets.spec._replace(tokens=(token,)), host)
            except ArchselError as error:
                help = error.diagnostic.help.replace("pass --drop-unsupported", "add an override for this toolkit")
                error.diagnostic = error.diagnostic._replace(help=help).at(targets.place)
                if error.exit_code != CHECK_FAILED:
                    raise error from None
                findings.append(error.diagnostic)
        if not any(finding.severity == "error" for finding in findings):
            raise
        return None
    plan = Plan(picks, [*notes, *narrow_ptx_warnings(sorted(picks))], toolkit, "targets")
    findings += [note.at(targets.place) for note in plan.notes]
    return plan


def _answer(plan: Plan | None, promises: list[Promise], toolkit: Toolkit, findings: list[Diagnostic]) -> Answer:
    if not plan:
        return Answer(None, "cannot build", {})
    images = [coverage.Image(target, toolkit.release) for target in plan.targets]
    verdicts: Verdicts = {}
    for promise in promises:
        for gpu in promise.gpus:
            outcome = coverage.judge(images, gpu.capability, promise.driver)
            record(verdicts, gpu, outcome.verdict, kept := coverage.meets(outcome.verdict, promise.level))
            if not kept:
                findings.append(_broken(plan, promise, gpu, outcome))
    return Answer(plan, "", verdicts)


def _broken(plan: Plan, promise: Promise, gpu: Gpu, outcome: coverage.Outcome) -> Diagnostic:
    why = outcome.reason or f"it has only {outcome.target}, and the promise is native"
    message = f"{names(plan.targets)} from {plan.toolkit} does not serve {gpu}: {why}"
    spec, toolkits = rebuild_advice(plan.targets, gpu, promise.driver)
    help = f'build "{spec}" with {toolkits}, or narrow the promise with `when`'
    return Diagnostic("broken-promise", "error", message, help, place=promise.rule.place)


def _compilers(cells: list[Cell]) -> Iterator[tuple[str, str, str]]:
    for family in ("gcc", "clang"):
        yield from ((cell.values["cuda"], family, cell.values[family]) for cell in cells if family in cell.values)


def _host_compiler(toolkit: Toolkit, family: str, value: str, place: Place) -> list[Diagnostic]:
    limits = {version: getattr(release, family) for version, release in catalog.RELEASES.items()}
    major, limit = re.search("[0-9]{1,9}", value), limits[toolkit.release]
    if not major or limit is None:
        why = f"{toolkit}'s limit for {family} is not known" if major else f"{family} {quoted(value)} has no version"
        return [warning("unknown-limit", f"{why}, so it was not checked", "try it with `archsel detect`").at(place)]
    if int(major[0]) <= limit:
        return []
    later = [version_text(version) for version, top in limits.items() if top and top >= int(major[0])]
    help = f"use {family} {limit} or older{f', or CUDA {later[0]} or newer' if later else ''}, or exclude these cells"
    return [Diagnostic("host-compiler", "error", f"{toolkit} does not accept {family} {value}", help, place=place)]

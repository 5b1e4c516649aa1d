"""Proves a matrix before anything is built."""

from __future__ import annotations

import os
from functools import cache
from typing import NamedTuple

from ..audit.advice import advise
from ..cuda.targets import Toolkit
from ..cuda.versions import catalog_toolkit
from ..diagnostics import CHECK_FAILED, ArchselError, Cure, Diagnostic, failure, worded_errors
from ..plan.plan import Plan
from ..plan.policy import Policy, build_plan
from ..selection.plans import load_preset
from ..spec.expand import Host
from ..spec.grammar import Spec
from ..text import names
from ..verdict.code import Code
from . import axes
from .model import Matrix, Promise, Targets, expand
from .report import Answer, Kept, MatrixReport, worst_of

_FRONT = {Cure.DROP: "add an override for this toolkit"}
_MOST_MISTAKES = 20  # in one spec


class _Planned(NamedTuple):
    plan: Plan | None
    findings: list[Diagnostic]


def check(matrix: Matrix) -> MatrixReport:
    cells, unused = expand(matrix)
    if not cells:
        raise ArchselError("faulty-file", "every cell is excluded", place=matrix.excludes[0].place)
    toolkits = {value: catalog_toolkit(value)[0] for value in matrix.axes["cuda"]}
    # Cells differ mostly in axes that change no answer, so each question is asked once.
    builds = [(cell.targets, toolkits[cell.values["cuda"]]) for cell in cells]
    planned = {build: _plan(*build, os.path.dirname(matrix.path)) for build in dict.fromkeys(builds)}
    questions = [(planned[build].plan, cell.promises) for build, cell in zip(builds, cells, strict=True)]
    pairs = ((plan, promise) for plan, promises in dict.fromkeys(questions) if plan for promise in promises)
    judged = {pair: _judge(*pair) for pair in dict.fromkeys(pairs)}

    @cache
    def answer(plan: Plan | None, promises: tuple[Promise, ...]) -> Answer:
        if not plan:
            return Answer(None, "cannot build", ())
        outcomes = (kept for promise in promises for kept in judged[plan, promise][0])
        return Answer(plan, "", worst_of(outcomes))

    findings = [
        *matrix.notes,
        *unused,
        *(finding for each in planned.values() for finding in each.findings),
        *(finding for _, broken in judged.values() for finding in broken),
    ]
    findings += axes.findings(
        matrix, [(cell, plan) for cell, (plan, _) in zip(cells, questions, strict=True)], toolkits
    )
    return MatrixReport(
        matrix, [(cell, answer(*question)) for cell, question in zip(cells, questions, strict=True)], findings
    )


def _plan(targets: Targets, toolkit: Toolkit, folder: str) -> _Planned:
    """Takes out each token that fails and goes on, so that one run finds every mistake."""
    spec, mistakes = targets.spec, list[Diagnostic]()
    while not spec.blank and len(mistakes) < _MOST_MISTAKES:
        try:
            with worded_errors(_FRONT):
                plan = build_plan(spec, Host(toolkit, load_preset, folder=folder), Policy(lenient=targets.is_default))
        except ArchselError as error:
            error.diagnostic = error.diagnostic.at(targets.place)
            if error.exit_code != CHECK_FAILED:
                raise
            mistakes.append(error.diagnostic)
            spec = _without(spec, error)
        else:
            if mistakes:
                break
            return _Planned(plan, [remark.at(targets.place) for remark in plan.notes])
    return _Planned(None, mistakes)


def _without(spec: Spec, error: ArchselError) -> Spec:
    span = error.diagnostic.span
    others = tuple(token for token in spec.tokens if span and token.span.word != span.word)
    return spec._replace(tokens=others if len(others) < len(spec.tokens) else ())


def _judge(plan: Plan, promise: Promise) -> tuple[list[Kept], list[Diagnostic]]:
    assert plan.toolkit
    code = Code.of(plan.targets, plan.toolkit.release)
    verdicts, broken = [], []
    for machine in promise.machines:
        found = code.on(machine)
        verdicts.append(Kept(machine.gpu, found.verdict, found.verdict >= promise.level))
        if found.verdict < promise.level:
            why = found.reason or f"it has only {found.target}, and the promise is native"
            message = f"{names(plan.targets)} from {plan.toolkit} does not serve {machine.gpu}: {why}"
            help = [str(advise(code, machine, promise.level, promise.machines)), "narrow the promise with `when`"]
            broken.append(failure("broken-promise", message, help).at(promise.rule.place))
    return verdicts, broken

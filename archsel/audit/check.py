"""Will a spec run on these machines?"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..cuda import catalog, coverage, drivers, products, versions
from ..cuda.coverage import Assessment, Verdict
from ..cuda.machines import Machine
from ..cuda.targets import Toolkit, dotted
from ..diagnostics import ArchselError, Cure, Diagnostic, note, warning
from ..plan.plan import Plan, with_notes
from ..selection.machines import find_machines
from ..selection.plans import Selection, chosen_spec, find_toolkit, plan_for
from ..spec.grammar import Spec
from ..text import names, table
from ..verdict.code import Code
from .advice import Advice, advise, driver_range
from .report import Report


class GpuVerdict(NamedTuple):
    capability: str
    name: str
    verdict: str
    target: str | None
    reason: str | None
    fix: str | None  # a spec that would run natively
    lowest_driver: str | None


class _Row(NamedTuple):
    machine: Machine
    assessment: Assessment
    advice: Advice


class CheckReport(Report):
    def __init__(self, plan: Plan, rows: Sequence[_Row], level: Verdict, notes: Sequence[Diagnostic]) -> None:
        super().__init__(notes, all(row.assessment.verdict >= level for row in rows))
        self._plan, self._rows, self._level = plan, rows, level
        self.gpus = tuple(self._verdict(*row) for row in rows)

    def _verdict(self, machine: Machine, assessment: Assessment, advice: Advice) -> GpuVerdict:
        verdict, target, need = assessment.verdict, assessment.target, assessment.need
        capability = machine.capability
        lowest = (
            max(need, drivers.for_gpu(capability)).text(capability) if target and need and self._plan.toolkit else None
        )
        return GpuVerdict(
            dotted(capability),
            machine.gpu.name,
            str(verdict),
            target and str(target),
            assessment.reason or None,
            advice.spec,
            lowest,
        )

    def _facts(self) -> dict[str, Any]:
        return {"targets": list(map(str, self._plan.targets)), "gpus": [gpu._asdict() for gpu in self.gpus]}

    def _lines(self) -> Iterator[str]:
        driver, *more = {row.machine.driver for row in self._rows}
        built = f"{names(self._plan.targets)} from {self._plan.toolkit or 'an unknown toolkit'}"
        yield f"{built}, on {driver}" if driver and not more else built
        cells = [
            (
                str(machine if more else machine.gpu),
                str(found.verdict),
                str(found.target or "-"),
                self._remark(machine, found, advice),
            )
            for machine, found, advice in self._rows
        ]
        yield table([("GPU", "verdict", "image", ""), *cells])

    def _remark(self, machine: Machine, assessment: Assessment, advice: Advice) -> str:
        remarks = [assessment.reason]
        if assessment.target and self._plan.toolkit and not machine.driver:
            remarks.append(f"needs {driver_range(assessment.need, machine.capability)}")
        if assessment.verdict < self._level:
            remarks.append(str(advice))
        return "; ".join(filter(None, remarks))


def check(selection: Selection, driver: object, level: object) -> CheckReport:
    least = Verdict.level(level, Verdict.JIT)
    spec = chosen_spec(selection)
    machines, notes = find_machines(selection.gpus, driver, selection.fleet)
    is_chart = {machine.gpu for machine in machines} >= set(products.every_gpu())
    plan = _plan(spec, selection, None if is_chart else machines)
    code = Code.of(plan.targets, plan.toolkit.release if plan.toolkit else None)
    if not plan.toolkit:
        code = code._replace(parts=[_from_oldest_toolkits(plan)])
    rows = [_row(code, machine, least, () if is_chart else machines) for machine in machines]
    if not plan.toolkit and any(machine.driver for machine in machines):
        message = "the toolkit is unknown, so the driver was held only to the oldest that builds each target"
        notes.append(warning("unknown-driver", message, [Cure.CUDA]))
    return CheckReport(plan, rows, least, [*plan.notes, *notes, *(() if is_chart else _remarks(rows, least))])


def _row(code: Code, machine: Machine, level: Verdict, company: Sequence[Machine]) -> _Row:
    assessment = code.on(machine)
    advice = Advice() if assessment.verdict == Verdict.NATIVE else advise(code, machine, level, company)
    return _Row(machine, assessment, advice)


def _remarks(rows: Sequence[_Row], level: Verdict) -> Iterator[Diagnostic]:
    """What the table says in passing, for those who read JSON."""
    for machine, assessment, advice in rows:
        if machine.driver and not machine.seen and machine.driver.branch < drivers.for_gpu(machine.capability).cuda:
            yield warning("old-driver", assessment.reason)
        if advice.loss and assessment.verdict < level:
            yield note("lossy-fix", f"the fix for {machine.gpu} has a price: {advice.loss}")


def _plan(spec: Spec, selection: Selection, machines: Sequence[Machine] | None) -> Plan:
    """The build may be someone else's, so the local nvcc has a say only where it could have made it."""
    is_named = bool(selection.cuda or selection.nvcc)
    toolkit, notes = (None if is_named else _torch_toolkit(spec)) or find_toolkit(selection.cuda, selection.nvcc)
    try:
        plan = plan_for(spec, selection, toolkit, machines)
    except ArchselError as error:
        if is_named or error.code != "unsupported-target":
            raise
        try:
            plan = plan_for(spec, selection, None, machines)
        except ArchselError:
            raise error from None
        message = f"the local {error.diagnostic.message}, so the targets are judged as written"
        notes.append(note("as-written", message, [Cure.CUDA]))
    if not toolkit:
        notes.append(warning("no-nvcc", "no nvcc was found, so the targets are judged as written", [Cure.CUDA]))
    return with_notes(plan, [*notes, *plan.notes])


def _torch_toolkit(spec: Spec) -> tuple[Toolkit, list[Diagnostic]] | None:
    if spec.source == "default" or not any(token.word.lower() == "preset:installed-torch" for token in spec.tokens):
        return None
    from ..pyenv import torch

    cuda = torch.installed().cuda
    return versions.catalog_toolkit(cuda) if cuda else None


def _from_oldest_toolkits(plan: Plan) -> list[coverage.Image]:
    return [coverage.Image(target, next(iter(catalog.releases_building(target.arch)), None)) for target in plan.targets]

"""Proves a plan on real GPUs: this machine's, or one of each kind under Slurm."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from ..cuda import catalog
from ..cuda.coverage import Verdict
from ..cuda.machines import Machine
from ..cuda.targets import dotted
from ..diagnostics import CHECK_FAILED, UNDETERMINED, Diagnostic, Remedy, failure
from ..host import environment
from ..plan.plan import Plan
from ..probe import smoke as kernels
from ..probe.smoke import Compiled, GpuRun
from ..process import workers
from ..text import counted, names, table
from .report import Report


class _Row(NamedTuple):
    where: str  # empty for this machine
    run: GpuRun | None  # None if it was not tested


class SmokeReport(Report):
    def __init__(
        self, plan: Plan, compiled: Compiled, rows: Sequence[_Row], notes: Sequence[Diagnostic], verbose: bool
    ) -> None:
        runs = [row.run for row in rows if row.run]
        failures = filter(None, (_failure(run, plan) for run in runs))
        super().__init__([*plan.notes, *notes, *failures], len(runs) == len(rows))
        self._plan, self._rows, self._verbose, self.compiled = plan, rows, verbose, compiled
        self.exit_code = CHECK_FAILED if self._failures else 0 if self.ok else UNDETERMINED

    def _facts(self) -> dict[str, Any]:
        return {
            "targets": list(map(str, self._plan.targets)),
            "flags": self.compiled.flags,
            "compiler_warnings": self.compiled.warnings,
            "gpus": [_document(row.run) for row in self._rows if row.run],
        }

    def _lines(self) -> Iterator[str]:
        warnings, plan = self.compiled.warnings, self._plan
        hint = " (--verbose shows them)" if warnings and not self._verbose else ""
        yield f"compiled {names(plan.targets)} with {plan.toolkit}: {counted(warnings, 'warning')}{hint}"
        if is_fleet := any(row.where for row in self._rows):
            rows = [
                (where, str(run.machine.gpu), _result(run)) if run else (where, "-", "not tested")
                for where, run in self._rows
            ]
            yield table([("kind", "GPU", "result"), *rows])
        for _, run in self._rows:
            checks = run.checks if run else {}
            shown = {name: check for name, check in checks.items() if check.wrong or self._verbose}
            if run and (shown or not is_fleet):
                yield f"{run.machine.gpu}: {_result(run)}"
            for kernel, check in shown.items():
                yield f"  {kernel}: {check.wrong:,} of {check.values:,} out of tolerance, worst {check.worst_ulp:,} ULP"


class Smoke(NamedTuple):
    """The arguments of `smoke`, besides the plan."""

    namespace: str | None
    flags: Sequence[str]
    compile_only: bool
    through_slurm: bool
    srun_args: Sequence[str]
    verbose: bool


def smoke(plan: Plan, asked: Smoke, progress: Callable[[str], None]) -> SmokeReport:
    progress(f"compiling {names(plan.targets)}")
    compile = partial(kernels.compile_kernels, plan, asked.namespace, asked.flags, not asked.compile_only)
    if asked.compile_only:
        return SmokeReport(plan, compile(), [], [], asked.verbose)
    if not asked.through_slurm:
        compiled, runs = kernels.run_here(plan, compile)
        return SmokeReport(plan, compiled, [_Row("", run) for run in runs], [], asked.verbose)
    from ..fleet import slurm

    kinds, compiled, rows, notes = slurm.kinds(), compile(), [], []
    progress(f"running the kernels on {counted(len(kinds), 'kind')} of node")
    command = workers.command_elsewhere("libcuda", kernels.DRIVER_SETTINGS, "launch")
    for kind, outcome in zip(kinds, slurm.on_each(kinds, command, compiled.job, asked.srun_args), strict=True):
        answer = workers.answer(outcome)
        if answer.get("gpus"):
            rows += [_Row(str(kind), run) for run in kernels.judge(plan, compiled, answer)]
            continue
        if workers.MARK in outcome.output:
            outcome = outcome._replace(output=answer.get("error", "the job saw no GPU"))
        rows.append(_Row(str(kind), None))
        notes.append(slurm.not_tested(kind, outcome))
    return SmokeReport(plan, compiled, rows, notes, asked.verbose)


def _result(run: GpuRun) -> str:
    if not run.image:
        return "did not run"
    passed = sum(not check.wrong for check in run.checks.values())
    arithmetic = "" if run.image.virtual.number >= catalog.FEATURES["fp16"] else ", with half arithmetic through float"
    how = "JIT" if run.image.is_ptx else "native"
    return f"ran {run.image} ({how}){arithmetic}; {passed} of {len(run.checks)} checks passed"


def _document(run: GpuRun) -> dict[str, object]:
    return {
        "name": run.machine.gpu.name,
        "capability": dotted(run.machine.capability),
        "ok": bool(run.image) and not any(check.wrong for check in run.checks.values()),
        "verdict": str(Verdict.NONE if not run.image else Verdict.JIT if run.image.is_ptx else Verdict.NATIVE),
        "target": str(run.image) if run.image else None,
        "checks": {kernel: check._asdict() for kernel, check in run.checks.items()},
    }


def _failure(run: GpuRun, plan: Plan) -> Diagnostic | None:
    gpu = run.machine.gpu
    if wrong := ", ".join(kernel for kernel, check in run.checks.items() if check.wrong):
        help = "look for flags that trade accuracy for speed, such as --use_fast_math"
        return failure("wrong-result", f"out of tolerance on {gpu}: {wrong}", help)
    if not run.error:
        return None
    from ..verdict.code import Code
    from .advice import advise

    assert plan.toolkit
    machine = Machine(gpu, run.machine.driver, True, "", *environment.jit_bans())
    code = Code.of(plan.targets, plan.toolkit.release)
    predicted = code.on(machine)
    remedy = Remedy.of("look at this machine", ["archsel", "detect"])
    if not predicted.verdict:
        remedy = Remedy(str(advise(code, machine, Verdict.JIT)))
    if run.error == "CUDA_ERROR_NO_BINARY_FOR_GPU":
        return failure("no-kernel-image", f"no kernel image for {gpu} among {names(plan.targets)}", remedy)
    if run.error == "CUDA_ERROR_UNSUPPORTED_PTX_VERSION":
        return failure("old-driver", f"PTX from {plan.toolkit} is newer than {machine.driver}", remedy)
    return failure("launch-failed", f"{machine} gave {run.error} for a build from {plan.toolkit}", remedy)

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import click

from ..cuda import catalog
from ..cuda.targets import dotted
from ..diagnostics import CHECK_FAILED
from ..host.nvcc import require
from ..plan.formats import HALF_DEFINES
from ..probe.smoke import GpuRun, smoke
from ..selection.plans import Selection, make_plan
from ..text import counted, names
from . import options
from .output import in_own_words, print_json, progress, remark


@click.command("smoke")
@click.option("--compile-only", is_flag=True, help="Stop after compiling; needs no GPU.")
@options.cub_namespace
@options.half_defines
@click.option(
    "--nvcc-flag", "nvcc_flags", metavar="FLAG", multiple=True, help="One more argument for nvcc. Repeatable."
)
@click.option("--verbose", is_flag=True, help="Show the flags, the compiler's warnings and every check.")
@options.as_json
@options.selection
def command(
    compile_only: bool,
    cub_namespace: str | None,
    half_defines: bool,
    nvcc_flags: list[str],
    verbose: bool,
    as_json: bool,
    **selection: Any,
) -> None:
    """Compile fp16 and CUB kernels for a spec, and run them on every GPU.

    \b
    Examples:
      archsel smoke Auto
      archsel smoke 8.0+PTX --half-defines --cub-namespace mylib
    """
    compiler = require(selection["nvcc"])
    if selection["cuda"]:
        selection["nvcc"] = compiler.path  # so that the catalog cannot stand in for it
    plan = make_plan(Selection(**selection))
    remark(*plan.notes)
    with progress() as show:
        result = smoke(plan, cub_namespace, [*(HALF_DEFINES if half_defines else ()), *nvcc_flags], compile_only, show)
    if verbose:
        click.echo(f"{names(result.flags)}\n{result.compiler_output}", err=True, nl=False)
    failures = [run.failure for run in result.runs if run.failure]
    if as_json:
        print_json(
            {
                "ok": not failures,
                "targets": list(map(str, plan.targets)),
                "flags": result.flags,
                "compiler_warnings": result.warnings,
                "gpus": [_document(run) for run in result.runs],
                "notes": [note.to_dict() for note in in_own_words([*plan.notes, *failures])],
            }
        )
    else:
        hint = " (--verbose shows them)" if result.warnings and not verbose else ""
        click.echo(f"compiled {names(plan.targets)} with {plan.toolkit}: {counted(result.warnings, 'warning')}{hint}")
        for run in result.runs:
            click.echo("\n".join([*_lines(run, verbose), *([str(run.failure)] if run.failure else [])]))
    sys.exit(CHECK_FAILED if failures else 0)


def _document(run: GpuRun) -> dict[str, object]:
    return {
        "name": run.gpu.name,
        "capability": dotted(run.gpu.capability),
        "ok": not run.failure,
        "verdict": "none" if not run.image else "jit" if run.image.is_ptx else "native",
        "target": str(run.image) if run.image else None,
        "checks": {kernel: check._asdict() for kernel, check in run.checks.items()},
    }


def _lines(run: GpuRun, verbose: bool) -> Iterator[str]:
    if not run.image:
        yield f"{run.gpu}: did not run"
        return
    passed = sum(not check.wrong for check in run.checks.values())
    arithmetic = "" if run.image.virtual.number >= catalog.FEATURES["fp16"] else ", with half arithmetic through float"
    how = "JIT" if run.image.is_ptx else "native"
    yield f"{run.gpu}: ran {run.image} ({how}){arithmetic}; {passed} of {len(run.checks)} checks passed"
    for kernel, check in run.checks.items():
        if check.wrong or verbose:
            yield f"  {kernel}: {check.wrong:,} of {check.values:,} out of tolerance, worst {check.worst_ulp:,} ULP"

"""`archsel run`: anyone's build, with stand-ins that make each compile serve the plan, and repair those that fail."""

from __future__ import annotations

import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ..cuda.machines import Machine
from ..diagnostics import ArchselError, Diagnostic
from ..host import environment, gpus
from ..plan.plan import Plan, with_notes
from ..process.children import is_program
from ..selection.plans import unserved
from ..selection.toolchain import Toolchain, Wish, for_build
from ..text import quoted
from ..toolchain.fetch import Voice
from . import install, setting, summary, variables
from .command import torch_for
from .ended import Ended
from .request import Request


class Finished(NamedTuple):
    status: int  # negative for a signal
    summary: list[str]
    notes: list[Diagnostic]


def prepare(request: Request, voice: Voice) -> Toolchain:
    """Everything that can be refused before the build starts."""
    _check(request.command)
    wish = Wish(
        request.selection,
        request.download,
        request.downloading().words,
        request.cuda,
        request.libraries,
        request.driver,
        torch_for(request.command),
        install.behind,
    )
    toolchain = for_build(wish, voice)
    return toolchain._replace(plan=with_notes(toolchain.plan, _notes(request, toolchain.plan)))


def _notes(request: Request, plan: Plan) -> list[Diagnostic]:
    notes = [remark for remark in plan.notes if remark.code != "extra-targets"]  # the stand-in takes those out
    if plan.source not in environment.SPEC_VARIABLES:
        return notes
    if request.gpus is None and not request.fleet:  # containers preset these variables
        notes += unserved(plan, list(map(Machine, gpus.detect().gpus)))
    ways = (request._replace(spec="Auto").remedy("build for the GPUs instead"),)
    return [note._replace(ways=ways) if note.code == "unserved-gpu" else note for note in notes]


def _check(command: Sequence[str]) -> None:
    if sys.platform != "linux":
        help = "use WSL, or give the build the flags that archsel prints"
        raise ArchselError("bad-argument", "`archsel run` works only on Linux", help)
    if not command:
        raise ArchselError("bad-argument", "there is no command to run", "put the build's own command after --")
    if not shutil.which(command[0]) and command[0] != "nvcc":
        message = f"there is no command {quoted(command[0])}"
        raise ArchselError("missing-file", message, "for a shell's syntax, use sh -c")


def run(request: Request, toolchain: Toolchain) -> Finished:
    from ..process import foreground  # it cannot be imported on Windows

    chosen, settings = install.install(toolchain, request)
    folder, env = os.getcwd(), os.environ | settings
    env.pop(setting.INSIDE_VARIABLE, None)
    if "FORCE_CUDA" not in env and _is_for_other_machines(request, toolchain):
        env["FORCE_CUDA"] = "1"  # many a setup.py would build for the CPU alone
    if not request.no_repair:  # CMake 4 would refuse a project that asks for less, and others do not notice
        env.setdefault("CMAKE_POLICY_VERSION_MINIMUM", "3.5")
    program = shutil.which(request.command[0], path=env["PATH"]) or request.command[0]
    with tempfile.TemporaryDirectory(prefix="archsel-", ignore_cleanup_errors=True) as scratch:
        log = Path(scratch, "records")
        log.touch()
        started = log.stat().st_mtime
        foreground.adopt_orphans()
        env |= variables.appended(log, setting.LOGS_VARIABLE)
        env |= variables.fresh_folders(Path(scratch)) if request.fresh else {}
        status = foreground.run(*_launchable(program, request.command), env)
        ended = Ended(request, toolchain, chosen, folder, env, started, list(setting.calls(str(log))))
    notes = list(summary.other_toolkits(ended))
    if status > 0:
        from .explain import causes

        notes += causes(ended)
    elif status == 0:
        notes += summary.doubts(ended)
    return Finished(status, list(summary.lines(ended)), notes)


def _is_for_other_machines(request: Request, toolchain: Toolchain) -> bool:
    if not (request.gpus or request.fleet) and toolchain.plan.source == "Auto":
        return False
    try:  # the other ways of asking would slow every build that has no GPU
        return os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1") or not gpus.from_nvidia_smi().gpus
    except gpus.CouldNotAskError:
        return True


def _launchable(program: str, command: Sequence[str]) -> tuple[str, Sequence[str]]:
    """A shell runs a script that has no #! line by itself."""
    if is_program(program) and os.access(program, os.R_OK):
        with open(program, "rb") as file:
            if not file.read(4).startswith((b"#!", b"\x7fELF")):
                return "/bin/sh", ["sh", program, *command[1:]]
    return program, command

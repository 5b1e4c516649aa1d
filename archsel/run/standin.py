"""The stand-in for nvcc. It starts once for each compile, so it imports little."""

from __future__ import annotations

import os
import sys
from typing import NoReturn

from ..cuda.targets import ptx
from ..process import relay
from . import call as calls
from .attempts import Job
from .change import Change, change_for, replacing
from .setting import INSIDE_VARIABLE, in_force

_CCBIN_FLAGS = ("ccbin", "compiler-bindir")


def main(own_setting: str, words: list[str]) -> NoReturn:
    relay.die_of_ctrl_c()
    setting, is_in_a_run = in_force(own_setting)
    if os.environ.get(INSIDE_VARIABLE):
        relay.become([setting.program, *words])
    os.environ.update(setting.variables, **{INSIDE_VARIABLE: "1"})
    assert setting.toolkit.nvcc
    job = Job(setting.toolkit.nvcc, words, setting, os.path.dirname(own_setting), is_nvcc=True)
    call = job.asked
    change = Change([]) if call.does_nothing else change_for(call, setting.wanted, setting.toolkit)
    if change.removed and call.compiles and call.makes_code and not is_in_a_run:
        print(f"archsel: building {' '.join(map(str, change.targets))}, as `archsel run` set up", file=sys.stderr)
    with job.cleanup:
        if job.ccbin and not calls.read("", words, "").has(*_CCBIN_FLAGS):  # the one in the environment was tried
            job.remove(_CCBIN_FLAGS)
            job.words[:0] = ["-ccbin", job.ccbin]
        if call.does_nothing:
            relay.become([job.compiler, *job.words])
        job.remove(change.removed)
        header = ["--pre-include", setting.header] if setting.header and call.compiles else []
        job.words[:0] = [*change.added, *header]
        job.use_the_toolkit()
        last = job.settle()
        if not last.status and call.preprocesses and "CCACHE_DISABLE" in os.environ:  # which ccache sets
            last.status = _preprocess_for_the_others(job, change)
    if call.makes_code or last.status or job.repairs or job.foreign:
        compiles, asked = call.compiles and call.makes_code, call.targets(setting.toolkit)
        job.record(last)._replace(compiles=compiles, before=asked, after=change.targets).log()
    relay.end_like(last.status)


def _preprocess_for_the_others(job: Job, change: Change) -> int:
    """nvcc -E reads the source as its first target alone, so ccache would miss an edit under another's #if."""
    for virtual in list(dict.fromkeys(target.virtual for target in change.targets))[1:]:
        part = job.temporary("")
        rest = calls.Remover(("o", "output-file", *calls.TARGET_FLAGS)).from_words(job.words)
        if status := relay.run([job.compiler, *replacing([ptx(virtual)]).added, *rest, "-o", part]).status:
            return status
        with open(part, "rb") as text, open(job.asked.output or os.dup(1), "ab") as whole:
            whole.write(text.read())
    return 0

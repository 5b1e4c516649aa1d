"""The Python half of the host compiler's stand-in. Its script comes here only when there is something to do."""

from __future__ import annotations

import os
from typing import NoReturn

from ..process import relay
from .attempts import Job
from .setting import INSIDE_VARIABLE, in_force


def main(own_setting: str, arguments: list[str]) -> NoReturn:
    """If the script has made the first attempt, it gives its status, and the file that holds its stderr."""
    relay.die_of_ctrl_c()
    compiler, status, errors, *words = arguments
    os.environ[INSIDE_VARIABLE] = "1"  # so that --intercept hides no folder
    job = Job(compiler, words, in_force(own_setting)[0], os.path.dirname(own_setting), is_nvcc=False)
    job.use_the_toolkit()
    del os.environ[INSIDE_VARIABLE]  # the compiler may be a wrapper that calls nvcc
    with job.cleanup, open(errors or os.devnull, "rb") as said:
        last = job.settle(relay.Attempt(int(status), said) if status else None)
        if last.status or job.repairs or job.foreign:
            job.record(last).log()
    relay.end_like(last.status)

"""Runs a program in this process's place: with its input, its output, its signals and its exit status. POSIX only."""

from __future__ import annotations

import contextlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
PYTHON_IGNORES = (signal.SIGPIPE, signal.SIGXFSZ)  # and a child would inherit that

_KEPT = 64 << 10


def become(command: Sequence[str]) -> NoReturn:
    for number in PYTHON_IGNORES:
        signal.signal(number, signal.SIG_DFL)
    os.execv(command[0], list(command))


def run(command: Sequence[str]) -> tuple[int, str]:
    """The exit status, negative for a signal; and the start of its stderr, all of which is passed on as it comes."""
    reader, writer = _pipe_like(2)
    signal.pthread_sigmask(signal.SIG_BLOCK, ENDING_SIGNALS)  # until they can be passed on
    child = os.posix_spawn(
        command[0],
        list(command),
        os.environ,
        file_actions=[(os.POSIX_SPAWN_DUP2, writer, 2)],
        setsigdef=PYTHON_IGNORES,
        setsigmask=(),
    )
    for number in ENDING_SIGNALS:
        signal.signal(number, lambda number, _: os.kill(child, number))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, ENDING_SIGNALS)
    os.close(writer)
    said = b""
    with contextlib.suppress(OSError):  # a terminal ends with an error
        while piece := os.read(reader, 1 << 16):
            said += piece[: _KEPT - len(said)]
            sys.stderr.buffer.write(piece)
            sys.stderr.buffer.flush()
    os.close(reader)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    for number in ENDING_SIGNALS:
        signal.signal(number, signal.SIG_DFL)
    return status, said.decode(errors="replace")


def end_like(status: int) -> NoReturn:
    if status < 0:
        with contextlib.suppress(OSError):  # SIGKILL has no handler to set
            signal.signal(-status, signal.SIG_DFL)
        os.kill(os.getpid(), -status)
    os._exit(status if status >= 0 else 128 - status)


def _pipe_like(descriptor: int) -> tuple[int, int]:
    """A compiler colours its messages only for a terminal."""
    if not os.isatty(descriptor):
        return os.pipe()
    import tty

    reader, writer = os.openpty()
    tty.setraw(writer)
    return reader, writer

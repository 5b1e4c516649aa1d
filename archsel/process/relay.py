"""Runs a program in this process's place: with its input, its output, its signals and its exit status. POSIX only."""

from __future__ import annotations

import contextlib
import io
import os
import select
import signal
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import BinaryIO, NoReturn

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)
PYTHON_IGNORES = (signal.SIGPIPE, signal.SIGXFSZ)  # and a child would inherit that

_KEPT = 64 << 10
_MOST_SAID = 512 << 10
_LONGEST_LINE = 2000
_LINES_OF_AN_ERROR = 8


def become(command: Sequence[str]) -> NoReturn:
    for number in PYTHON_IGNORES:
        signal.signal(number, signal.SIG_DFL)
    os.execv(command[0], list(command))


def die_of_ctrl_c() -> None:
    """As a compiler does, and with no traceback."""
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)


class Attempt:
    """A program that has ended. What it wrote may be held back, since another attempt may take its place."""

    def __init__(self, status: int, errors: BinaryIO, is_held: bool = True, output: BinaryIO | None = None) -> None:
        self.status = status  # negative for a signal
        self.was_interrupted = False
        self._errors, self._is_held, self._output = errors, is_held, output

    def said(self) -> str:
        """The start of its stderr, and each later error with a few lines after it: warnings may fill megabytes."""
        self._errors.seek(0)
        kept = bytearray(self._errors.read(_KEPT) + self._errors.readline(_KEPT))
        following = 0
        for line in self._errors:
            following = _LINES_OF_AN_ERROR if _is_an_error(line) else following - 1
            if following > 0:
                kept += line[:_LONGEST_LINE].rstrip(b"\n") + b"\n"
            if len(kept) > _MOST_SAID:
                break
        return kept.decode(errors="replace")

    def printed(self) -> str:
        """Its stdout, if that was held."""
        if not self._output:
            return ""
        self._output.seek(0)
        return self._output.read().decode(errors="replace")

    def show(self) -> None:
        for held, stream in ((self._output, sys.stdout), (self._errors if self._is_held else None, sys.stderr)):
            if held and stream:
                held.seek(0)
                with contextlib.suppress(BrokenPipeError):
                    while piece := held.read(_KEPT):
                        stream.buffer.write(piece)
                    stream.buffer.flush()


def _is_an_error(line: bytes) -> bool:
    """The lines of source that a compiler shows are indented."""
    return (b"error" in line or b"undefined " in line or b"Killed" in line) and not line.startswith(b" ")


def run(command: Sequence[str], holds_errors: bool = False, holds_output: bool = False) -> Attempt:
    """Run a program to its end. What it writes is kept in memory, since the temporary disk may be full."""
    errors, output = io.BytesIO(), io.BytesIO()
    pipes = {2: _pipe_like(2)}
    if holds_output:
        pipes[1] = os.pipe()
    copies = [(writer, descriptor) for descriptor, (_, writer) in pipes.items()]
    signal.pthread_sigmask(signal.SIG_BLOCK, ENDING_SIGNALS)  # until they can be passed on
    child = os.posix_spawn(
        command[0],
        list(command),
        os.environ,
        file_actions=[(os.POSIX_SPAWN_DUP2, *copy) for copy in copies],
        setsigdef=PYTHON_IGNORES,
        setsigmask=(),
    )
    attempt = Attempt(0, errors, holds_errors, output)

    def pass_on(number: int, _: object) -> None:
        attempt.was_interrupted = True
        with contextlib.suppress(ProcessLookupError):
            os.kill(child, number)

    heeded = [number for number in ENDING_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]
    for number in heeded:
        signal.signal(number, pass_on)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, ENDING_SIGNALS)
    for descriptor, piece in _pieces(pipes):
        if descriptor == 1:
            output.write(piece)
            continue
        errors.write(piece)
        if not holds_errors:
            with contextlib.suppress(OSError):
                sys.stderr.buffer.write(piece)
                sys.stderr.buffer.flush()
    attempt.status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    for number in heeded:
        signal.signal(number, signal.SIG_DFL)
    return attempt


def _pieces(pipes: Mapping[int, tuple[int, int]]) -> Iterator[tuple[int, bytes]]:
    """Yield what a child writes to each of its descriptors, until it has closed them all."""
    waiting = {}
    for descriptor, (reader, writer) in pipes.items():
        os.close(writer)
        waiting[reader] = descriptor
    while waiting:
        for reader in select.select(list(waiting), [], [])[0]:
            try:
                piece = os.read(reader, _KEPT)
            except OSError:  # a terminal ends with an error
                piece = b""
            if piece:
                yield waiting[reader], piece
            else:
                os.close(reader)
                del waiting[reader]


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

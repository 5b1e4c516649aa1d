"""A file in an archive. Object formats keep their tables at the end, so one that matters is spooled to be read."""

from __future__ import annotations

import bisect
import lzma
import tempfile
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import IO, NamedTuple

from ...diagnostics import ArchselError
from ..source import CorruptError, File, Packing

MAX_EXPANSION = 200  # times the outermost archive's size
ALWAYS_ALLOWED = 256 << 20
MAX_DIRECTORY = 32 << 20  # a zip's list of members, or a tar's extended header

_IN_MEMORY = 16 << 20
_WRITE = 2 << 20
_DAMAGE = (
    zlib.error,
    lzma.LZMAError,
    EOFError,
    ValueError,
    NotImplementedError,
    OverflowError,
    RecursionError,
    MemoryError,
)


class Allowance:
    """How far one outermost archive may expand, with all that is nested in it."""

    def __init__(self, path: str, size: int) -> None:
        self._path, self._left = path, MAX_EXPANSION * size + ALWAYS_ALLOWED

    def check(self, size: int) -> None:
        if size > self._left:
            raise ArchselError("too-large", f"{self._path} expands to more than {MAX_EXPANSION} times its size")

    def spend(self, size: int) -> None:
        self.check(size)
        self._left -= size


class Member(NamedTuple):
    name: str  # empty for the one file in a .gz or its like
    size: int  # as declared; 0 when unknown
    open: Callable[[], Callable[[int], bytes]]  # gives a `read`, which raises CorruptError for damage


@contextmanager
def damage_reported(path: str, *more: type[Exception]) -> Iterator[None]:
    kinds: tuple[type[Exception], ...] = (*_DAMAGE, *more)
    try:
        yield
    except kinds as error:
        raise CorruptError(path, str(error) or "it claims too much memory") from None
    except OSError as error:
        if error.errno:  # without one, it is a decompressor's complaint
            raise
        raise CorruptError(path, error) from None


@contextmanager
def spooled(
    path: str, head: bytes, read: Callable[[int], bytes], size: int, archive: File, start: int, fine: bool
) -> Iterator[File]:
    """`start` is where the archive stood before `head`. `fine` keeps a closer record of where each part lies in it."""
    step = min(max(size >> 12, 512), 64 << 10) if fine else 1 << 20
    offsets, positions = [0, len(head)], [_position(archive, start), _position(archive, archive.stream.tell())]
    with tempfile.SpooledTemporaryFile(_IN_MEMORY) as spool, ThreadPoolExecutor(1) as writer:
        pending, written, writing = [head], 0, None
        while piece := read(step):
            pending.append(piece)
            offsets.append(offsets[-1] + len(piece))
            positions.append(_position(archive, archive.stream.tell()))
            if offsets[-1] - written > _WRITE:
                writing = _write_behind(writer, writing, spool, pending)
                pending, written = [], offsets[-1]
        if writing:
            writing.result()
        spool.write(b"".join(pending))
        yield File(path, spool, _packing(offsets, positions))


def _write_behind(
    writer: ThreadPoolExecutor, earlier: Future[None] | None, spool: IO[bytes], pieces: list[bytes]
) -> Future[None]:
    """Writing overlaps with decompressing what comes next."""
    if earlier:
        earlier.result()
    return writer.submit(lambda: spool.writelines([b"".join(pieces)]))


def _position(archive: File, offset: int) -> float:
    return archive.packing(offset) if archive.packing else offset


def _packing(offsets: list[int], positions: list[float]) -> Packing:
    """A decompressor reads ahead, so the steps in which it took nothing are joined with the one that took it."""
    taken = [index for index in range(1, len(offsets)) if positions[index] > positions[index - 1]]
    starts = [0, *(offsets[index - 1] for index in taken[1:]), offsets[-1]]
    before = [positions[0], *(positions[index] for index in taken or [0])]

    def packed_before(offset: int) -> float:
        index = min(bisect.bisect_right(starts, offset), len(starts) - 1)
        span = starts[index] - starts[index - 1] or 1
        return before[index - 1] + (before[index] - before[index - 1]) * (offset - starts[index - 1]) / span

    return packed_before

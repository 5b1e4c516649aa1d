"""Tar files, plain or compressed, and single compressed files. All are read in one pass."""

from __future__ import annotations

import importlib
import sys
import tarfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO, Any

from ...diagnostics import ArchselError
from ..source import CorruptError, File, UnreadError
from . import COMPRESSIONS, HEAD_SIZE, TAR_MAGIC
from .member import MAX_DIRECTORY, Allowance, Member, damage_reported

_ZSTD = "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"


class _Forward:
    """The decompressed bytes, for tarfile: counted, and never read twice."""

    def __init__(self, file: File, allowance: Allowance) -> None:
        self._path, self._allowance, self._position = file.path, allowance, 0
        self._stream, self._errors = _decompressed(file)
        self.head = self._ahead = self.last = self._more(HEAD_SIZE)

    def read(self, size: int) -> bytes:
        if not 0 <= size <= MAX_DIRECTORY:
            raise ArchselError("too-large", f"{self._path} has a header of over {MAX_DIRECTORY >> 20} MB")
        data, self._ahead = self._ahead[:size], self._ahead[size:]
        self.last = data + self._more(size - len(data))
        self._position += len(self.last)
        return self.last

    def tell(self) -> int:
        return self._position

    def seek(self, position: int, whence: int = 0) -> int:
        if position < self._position:
            raise CorruptError(self._path, "a member points backwards")
        self._allowance.check(position - self._position)
        while self._position < position and self.read(min(position - self._position, 1 << 20)):
            pass
        return self._position

    def _more(self, size: int) -> bytes:
        with damage_reported(self._path, *self._errors):
            data = self._stream.read(size)
        self._allowance.spend(len(data))
        return data


def members(file: File, allowance: Allowance) -> Iterator[Member]:
    return (member for info, member in entries(file, allowance) if not info or info.isfile())


def as_one(file: File, allowance: Allowance) -> Member:
    """All of it, decompressed."""
    stream = _Forward(file, allowance)
    return Member("", 0, lambda: stream.read)


def is_compressed(head: bytes) -> bool:
    return head.startswith(tuple(COMPRESSIONS)) and not head.startswith(TAR_MAGIC[1], TAR_MAGIC[0])


def entries(file: File, allowance: Allowance) -> Iterator[tuple[tarfile.TarInfo | None, Member]]:
    """With folders and links, which cannot be opened. What is no tar file is one member with no header."""
    stream = _Forward(file, allowance)
    if not stream.head.startswith(TAR_MAGIC[1], TAR_MAGIC[0]):
        yield None, Member("", 0, lambda: stream.read)
        return
    untyped: Any = stream
    with damage_reported(file.path, tarfile.TarError, IndexError):
        archive: Any = tarfile.TarFile(fileobj=untyped)
    while info := _next(file.path, archive):
        archive.members.clear()  # it would keep every one
        yield info, Member(info.name.removeprefix("./"), info.size, partial(_open, file.path, archive, info))
    # tarfile takes a damaged or missing header for the end.
    if stream.last != bytes(tarfile.BLOCKSIZE):
        raise CorruptError(file.path, "it ends before its end mark")
    while stream.read(1 << 20):  # the checksum comes last
        pass


def _next(path: str, archive: tarfile.TarFile) -> tarfile.TarInfo | None:
    with damage_reported(path, tarfile.TarError, IndexError):
        return archive.next()


def _open(path: str, archive: tarfile.TarFile, info: tarfile.TarInfo) -> Callable[[int], bytes]:
    if info.issparse():
        raise UnreadError("a sparse member")
    member = archive.extractfile(info)
    assert member

    def read(size: int) -> bytes:
        with damage_reported(f"{path}/{info.name}", tarfile.TarError):
            return member.read(size)

    return read


def _decompressed(file: File) -> tuple[IO[bytes], list[type[Exception]]]:
    """The stream, and its own kind of error, if it has one."""
    head = file.whole().head(HEAD_SIZE)
    file.stream.seek(0)
    name = next((name for magic, name in COMPRESSIONS.items() if head.startswith(magic)), None)
    if not name or head.startswith(TAR_MAGIC[1], TAR_MAGIC[0]):
        return file.stream, []
    try:
        module = importlib.import_module(_ZSTD if name == "zstd" else name)
    except ImportError as error:
        raise UnreadError(f"compressed with {name}, which needs {error.name}") from None
    return module.open(file.stream, "rb"), [module.ZstdError] if name == "zstd" else []

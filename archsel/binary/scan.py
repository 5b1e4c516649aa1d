"""Walks files, folders and wheels, and hands each binary to the caller while it is open."""

from __future__ import annotations

import os
import re
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial

from ..diagnostics import ArchselError
from . import formats, wheel
from .fatbin import Container
from .source import CorruptError, Source, UnreadError

Visit = Callable[[str, list[Container]], None]

_UNREAD_STARTS = {b"MZ": "a Windows binary", b"\xcf\xfa\xed\xfe": "a macOS binary", b"!<thin>": "a thin archive"}
_UNREAD_ENDINGS = {".ptx": "bare PTX", ".whl": "a wheel inside a wheel", ".obj": "a Windows binary"}
_SOURCE_ENDINGS = (".py", ".pyi", ".pyc", ".h", ".hpp", ".cuh")  # most of a large wheel's files
_BINARY_NAME = re.compile(r"\.(so(\.[0-9.]+)?|a|o|fatbin)$")
_LINKER_SCRIPT = (b"/*", b"INPUT", b"GROUP", b"OUTPUT")
_DAMAGE = (CorruptError, zipfile.BadZipFile, zlib.error, EOFError, UnicodeDecodeError, NotImplementedError)


def matches(path: str, patterns: Iterable[str]) -> bool:
    """A pattern may match the whole path, or its end from any folder on."""
    path = path.replace(os.sep, "/")
    return any(fnmatchcase(path, pattern) or fnmatchcase(path, f"*/{pattern}") for pattern in patterns)


def package_folders() -> list[str]:
    folders = filter(os.path.isdir, sys.path)
    return [f for f in folders if f.endswith("-packages") or any(name.endswith(".dist-info") for name in os.listdir(f))]


class Scan:
    """`visit` gets each binary's containers, which can be looked into only until it returns."""

    def __init__(self, visit: Visit, only: Sequence[str] = (), progress: Callable[[str], None] | None = None) -> None:
        self.unread: dict[str, str] = {}
        self.matched = 0
        self._visit, self._only, self._progress = visit, only, progress
        self._seen: set[str] = set()

    def path(self, path: str, named: bool = True) -> bool:
        """False if it was read before. `named` is for a path that the user gave, which must be something readable."""
        with _blamed(path):
            real = os.path.realpath(path)
            if real in self._seen:
                return False
            self._seen.add(real)
            if os.path.isdir(path):
                # Links last, so that a library is listed under its own name.
                for entry in sorted(os.scandir(path), key=lambda entry: (entry.is_symlink(), entry.name)):
                    self.path(entry.path, named=False)
            elif os.path.isfile(path):
                self._file(path, named)
            elif named:
                os.stat(path)
                raise ArchselError("missing-file", f"{path} is neither a file nor a folder")
        return True

    def _file(self, path: str, named: bool) -> None:
        is_wheel = path.lower().endswith(".whl") or (named and path.lower().endswith(".zip"))
        if not is_wheel and not self._wanted(path, named):
            return
        with open(path, "rb") as file:
            head, source = file.read(8), Source.of_file(file)
            if not is_wheel:
                self._binary(path, head, lambda: source, named)
                return
            with zipfile.ZipFile(file) as archive:
                for info in archive.infolist():
                    if self._wanted(name := f"{path}/{info.filename}", named=False):
                        with _blamed(name):
                            self._binary(name, _head(archive, info), partial(wheel.member, source, info), named=False)

    def _wanted(self, path: str, named: bool) -> bool:
        if self._only and not matches(path, self._only):
            return False
        self.matched += 1
        return named or not path.endswith(_SOURCE_ENDINGS)

    def _binary(self, path: str, head: bytes, source: Callable[[], Source], named: bool) -> None:
        if head.startswith(formats.READABLE):
            if self._progress:
                self._progress(f"file {self.matched:,}: {os.path.basename(path)}")
            try:
                self._visit(path, formats.containers(source()))
            except UnreadError as error:
                self.unread[path] = str(error)
            return
        kinds = [kind for start, kind in _UNREAD_STARTS.items() if head.startswith(start)]
        kinds += [kind for ending, kind in _UNREAD_ENDINGS.items() if path.endswith(ending)]
        if not kinds and _BINARY_NAME.search(path) and not head.startswith(_LINKER_SCRIPT):
            if named or not head:
                raise CorruptError("it does not start as its kind of file does" if head else "it is empty")
            kinds = ["not the format that its name says"]
        if kinds or named:
            self.unread[path] = kinds[0] if kinds else "not a wheel, ELF file, static archive or fatbin"


def _head(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bytes:
    if info.flag_bits & 1 or info.header_offset < 0:
        raise CorruptError("it is encrypted, or lies outside the wheel")
    with archive.open(info) as stream:
        return stream.read(8)


@contextmanager
def _blamed(path: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        raise ArchselError(
            "corrupt-file", f"{path} is truncated or corrupt: {error}", "fetch or build it again"
        ) from None
    except OSError as error:
        raise ArchselError("missing-file", f"cannot read {path}: {error.strerror or error}") from None

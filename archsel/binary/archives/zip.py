"""Zip files, which wheels and .conda packages are."""

from __future__ import annotations

import struct
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO

from ...diagnostics import ArchselError
from ..source import CorruptError, File, UnreadError
from .member import MAX_DIRECTORY, Allowance, Member, damage_reported

_ENCRYPTED = 1


class _Guarded:
    """zipfile reads the whole list of members at once, and keeps many times its size in memory."""

    def __init__(self, file: File) -> None:
        self.seek, self.tell, self._file = file.stream.seek, file.stream.tell, file

    def seekable(self) -> bool:
        return True

    def read(self, size: int = -1) -> bytes:
        if size > MAX_DIRECTORY:
            raise ArchselError("too-large", f"{self._file.path} has over {MAX_DIRECTORY >> 20} MB of member names")
        return self._file.stream.read(size)


def members(file: File, allowance: Allowance) -> Iterator[Member]:
    with damage_reported(file.path, zipfile.BadZipFile, struct.error):
        archive = zipfile.ZipFile(_Guarded(file))
    for info in archive.infolist():
        if info.filename and not info.is_dir():
            yield Member(info.filename, info.file_size, partial(_open, file, archive, info, allowance))


def _open(file: File, archive: zipfile.ZipFile, info: zipfile.ZipInfo, allowance: Allowance) -> Callable[[int], bytes]:
    path = f"{file.path}/{info.filename}"
    if info.flag_bits & _ENCRYPTED:
        raise UnreadError("encrypted")
    # zipfile puts no bound on what one step of the other methods expands to.
    if info.compress_type not in (zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED):
        raise UnreadError("a member that is neither deflated nor stored")
    with damage_reported(path, zipfile.BadZipFile, struct.error):
        if info.header_offset < 0:
            raise zipfile.BadZipFile("it lies outside the archive")
        stream: IO[bytes] = archive.open(info)

    def read(size: int) -> bytes:
        try:
            with damage_reported(path):
                data = stream.read(size)
        except zipfile.BadZipFile:
            raise CorruptError(path, "its checksum is wrong") from None
        allowance.spend(len(data))
        return data

    return read

"""Zip files, which wheels and .conda packages are."""

from __future__ import annotations

import os
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial

from ...diagnostics import ArchselError
from ..source import CorruptError, File, UnreadError
from .member import MAX_DIRECTORY, Allowance, Member, damage_reported

_ENCRYPTED = 1
_LOCAL_HEADER = struct.Struct("<26xHH")  # the lengths of the name and the extra field, which follow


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
            yield Member(info.filename, info.file_size, partial(_open, file, info, allowance))


def _open(file: File, info: zipfile.ZipInfo, allowance: Allowance) -> Callable[[int], bytes]:
    if info.flag_bits & _ENCRYPTED:
        raise UnreadError("encrypted")
    if info.compress_type not in (zipfile.ZIP_DEFLATED, zipfile.ZIP_STORED):
        raise UnreadError("a member that is neither deflated nor stored")
    return _Reader(file, info, allowance).read


class _Reader:
    """zipfile's own reads ahead. This one leaves the archive's position at what it used, which gives packed sizes."""

    def __init__(self, file: File, info: zipfile.ZipInfo, allowance: Allowance) -> None:
        self._stream, self._info, self._allowance = file.stream, info, allowance
        self._path = f"{file.path}/{info.filename}"
        lengths = file.whole().unpack(_LOCAL_HEADER, info.header_offset, "a member's header")
        self._end = file.stream.seek(sum(lengths), os.SEEK_CUR) + info.compress_size
        self._inflater = zlib.decompressobj(-zlib.MAX_WBITS) if info.compress_type == zipfile.ZIP_DEFLATED else None
        self._left, self._checksum = info.file_size, 0

    def read(self, size: int) -> bytes:
        size = min(size, self._left)
        self._allowance.spend(size)
        data = b""
        while len(data) < size:
            data += self._next(size - len(data))
        self._left, self._checksum = self._left - size, zlib.crc32(data, self._checksum)
        if not self._left and self._checksum != self._info.CRC:
            raise CorruptError(self._path, "its checksum is wrong")
        return data

    def _next(self, most: int) -> bytes:
        wanted = most // 2 + 1024 if self._inflater else most
        data = packed = self._stream.read(max(0, min(wanted, self._end - self._stream.tell())))
        if self._inflater:
            try:
                data = self._inflater.decompress(packed, most)
            except zlib.error as error:
                raise CorruptError(self._path, error) from None
            self._stream.seek(-len(self._inflater.unconsumed_tail), os.SEEK_CUR)
        if not data and (not packed or (self._inflater and self._inflater.eof)):
            raise CorruptError(self._path, "its data ends early")
        return data

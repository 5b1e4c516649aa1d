"""Static libraries: .a, and Windows' .lib."""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator
from itertools import chain

from ..source import Source, UnreadError
from .layout import Layout, Reader

MAGIC = b"!<arch>\n"

_MEMBER = struct.Struct("16s32x10s2s")
_INDEXES = (b"/", b"//", b"/SYM64/", b"/<ECSYMBOLS>/")
_IMPORT_STUB = b"\0\0\xff\xff\0\0"  # names a function of a DLL, and holds no code


def read(source: Source, reader_for: Callable[[bytes], Reader | None]) -> Layout:
    layouts = []
    for member in members(source):
        head = member.head(64)
        if reader := reader_for(head):
            layouts.append(reader(member))
        elif not head.startswith(_IMPORT_STUB):
            raise UnreadError("an archive with members in another format")
    loose = (layout.loose.extent for layout in layouts if layout.loose)
    data = [*(part for layout in layouts for part in layout.data), *loose]
    return Layout(chain.from_iterable(layout.registered for layout in layouts), data)


def members(source: Source) -> Iterator[Source]:
    offset = len(MAGIC)
    while offset < source.size:
        source.file.count_image()
        name, size, end = source.unpack(_MEMBER, offset, "an archive member's header")
        if end != b"`\n" or not size.strip().isdigit():
            raise source.corrupt(f"the archive member at byte {offset} has a damaged header")
        member = source.part(offset + _MEMBER.size, int(size), "an archive member")
        if name.strip() == b"/" and offset == len(MAGIC):
            _check_index(member, source.size)
        elif name.strip() not in _INDEXES:
            yield member
        offset += _MEMBER.size + member.size + member.size % 2


def _check_index(index: Source, archive_size: int) -> None:
    """Only the symbol index shows that an archive was cut between two members."""
    number = struct.Struct(">I")
    (count,) = index.unpack(number, 0, "the archive's index")
    offsets = index.part(number.size, count * number.size, "the archive's index").rows(number, "the archive's index")
    if any(offset >= archive_size for (offset,) in offsets):
        raise index.corrupt("the archive's index names members past the end")

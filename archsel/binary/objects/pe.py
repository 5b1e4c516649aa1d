"""Windows: .dll, .pyd and .exe files, and the objects that they are linked from."""

from __future__ import annotations

import struct
from typing import NamedTuple

from ..source import Source
from .layout import FatbinSection, Layout, registered, wrappers_in

MAGIC = b"MZ"

_SIGNATURE = b"PE\0\0"
_SIGNATURE_POINTER = 0x3C
_HEADER = struct.Struct("<HH4xIIH2x")
_SECTION = struct.Struct("<8sIIII12xI")
_WORD, _IMAGE_BASE = struct.Struct("<I"), struct.Struct("<H22xQ")
_MACHINES = (0x8664, 0xAA64)
_64_BIT, _SYMBOL_SIZE, _EXECUTABLE = 0x20B, 18, 0x20000000
_RELOCATABLE = {b".nv_fatb": False, b"__nv_rel": True}  # an image keeps eight bytes of each name
_WRAPPERS = b".nvFatBi"


class _Section(NamedTuple):
    name: bytes
    address: int
    data: Source
    executable: bool


def is_object(head: bytes) -> bool:
    if len(head) < _HEADER.size:
        return False
    machine, count, _, _, optional_size = _HEADER.unpack_from(head)
    return machine in _MACHINES and count > 0 and not optional_size and head[_HEADER.size : _HEADER.size + 1] in b"./_"


def read_object(source: Source) -> Layout:
    return _layout(source, 0, linked=False)


def read_image(source: Source) -> Layout:
    (start,) = source.unpack(_WORD, _SIGNATURE_POINTER, "the DOS header")
    if source.read(start, len(_SIGNATURE), "the PE header") != _SIGNATURE:
        raise source.corrupt("it has no PE header")
    return _layout(source, start + len(_SIGNATURE), linked=True)


def _layout(source: Source, start: int, linked: bool) -> Layout:
    sections = _sections(source, start, linked)
    fatbins = [FatbinSection(s.address, s.data, _RELOCATABLE[s.name]) for s in sections if s.name in _RELOCATABLE]
    others = (s for s in sections if not s.executable and s.name not in _RELOCATABLE)
    data = [section.data for section in others if not section.name.startswith(b".debug")]
    if sum(part.size for part in data) > source.size:
        raise source.corrupt("its sections overlap")
    tables = (section.data for section in sections if section.name == _WRAPPERS)
    wrappers = [wrapper for table in tables for wrapper in wrappers_in(table)]
    return Layout(registered(fatbins, wrappers, linked), data)


def _sections(source: Source, start: int, linked: bool) -> list[_Section]:
    _, count, symbols, symbol_count, optional_size = source.unpack(_HEADER, start, "the PE header")
    kind, base = source.unpack(_IMAGE_BASE, start + _HEADER.size, "the PE header") if linked else (0, 0)
    table = source.part(start + _HEADER.size + optional_size, count * _SECTION.size, "the section table")
    sections = []
    for name, loaded_size, address, size, offset, flags in table.rows(_SECTION, "the section table"):
        if name.startswith(b"/") and name[1:].rstrip(b"\0").isdigit():  # a long name lies after the symbols
            name = source.head(8, symbols + symbol_count * _SYMBOL_SIZE + int(name[1:].rstrip(b"\0")))
        if offset and size:
            data = source.part(offset, size, "a section")
            data = data.part(0, min(size, loaded_size), "a section") if linked else data  # the rest is padding
            sections.append(_Section(name, address + (base if kind == _64_BIT else 0), data, bool(flags & _EXECUTABLE)))
    return sections

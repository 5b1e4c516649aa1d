"""The little of ELF that it takes to find fatbins, and kernels in a cubin."""

from __future__ import annotations

import struct
from typing import NamedTuple

from .source import CorruptError, Source, UnreadError

MAGIC = b"\x7fELF"
OBJECT, CUDA_MACHINE = 1, 190

_HEADER = struct.Struct("<4sBB10xHH20xQ10xHHH")
_SECTION = struct.Struct("<II8xQQQI20x")
_SYMBOL = struct.Struct("<4xBBH16x")
_RELOCATION = struct.Struct("<Q8xq")
_SYMBOL_TABLE, _RELOCATIONS, _NO_BITS = 2, 4, 8
_FUNCTION, _KERNEL = 2, 0x10
_IN_FIRST_SECTION = 0xFFFF
_LONGEST_NAME = 32  # of those that are looked for


class Section(NamedTuple):
    name: bytes
    kind: int
    address: int
    data: Source


class Elf:
    def __init__(self, source: Source) -> None:
        magic, bits, order, self.kind, self.machine, table, width, count, names = source.unpack(
            _HEADER, 0, "the ELF header"
        )
        if magic != MAGIC or bits not in (1, 2) or order not in (1, 2):
            raise CorruptError("the ELF header is damaged")
        if (bits, order) != (2, 1):
            raise UnreadError("a 32-bit or big-endian ELF file")
        if not table:
            raise UnreadError("an ELF file with no section table")
        if width != _SECTION.size:
            raise CorruptError("the section table has the wrong width")
        *_, first_size, first_link = source.unpack(_SECTION, table, "the section table")
        count, names = count or first_size, first_link if names == _IN_FIRST_SECTION else names
        rows = list(source.part(table, count * width, "the section table").rows(_SECTION, "the section table"))
        if not 0 < names < count:
            raise CorruptError("the section names are missing")
        text = source.read(rows[names][3], rows[names][4], "the section names")
        self.sections = []
        for name, kind, address, offset, size, _ in rows[1:]:
            if name >= len(text):
                raise CorruptError("a section's name runs past the end")
            # A cubin has kinds of its own that take no room in the file.
            if kind != _NO_BITS and (self.machine != CUDA_MACHINE or kind == _SYMBOL_TABLE):
                label = text[name : name + _LONGEST_NAME].partition(b"\0")[0]
                self.sections.append(Section(label, kind, address, source.part(offset, size, "a section")))

    def named(self, name: bytes) -> list[Section]:
        return [section for section in self.sections if section.name == name]

    def has_function(self, kernels_only: bool) -> bool:
        tables = (section.data for section in self.sections if section.kind == _SYMBOL_TABLE)
        return any(
            info & 0xF == _FUNCTION and defined_in and (other & _KERNEL or not kernels_only)
            for table in tables
            for info, other, defined_in in table.rows(_SYMBOL, "the symbol table")
        )

    def relocated(self, addresses: set[int]) -> dict[int, int]:
        """The pointers that the loader will write at these addresses; some linkers leave zeros in the file."""
        tables = (section.data for section in self.named(b".rela.dyn") if section.kind == _RELOCATIONS)
        rows = (row for table in tables for row in table.rows(_RELOCATION, "the relocations"))
        return {address: value for address, value in rows if address in addresses}

"""The formats that hold GPU code. Each is a module with a `read`, and a row of READERS."""

from __future__ import annotations

from .. import elf as elf_format
from .. import fatbin
from ..source import Source
from . import ar, elf, pe
from .layout import Layout, Reader


def _bare_fatbin(source: Source) -> Layout:
    return Layout(fatbin.containers(source))


def _static_library(source: Source) -> Layout:
    return ar.read(source, lambda head: None if head.startswith(ar.MAGIC) else reader_for(head))


# By the bytes that a file starts with.
READERS: dict[bytes, Reader] = {
    elf_format.MAGIC: elf.read,
    fatbin.MAGIC: _bare_fatbin,
    ar.MAGIC: _static_library,
    pe.MAGIC: pe.read_image,
}


def reader_for(head: bytes) -> Reader | None:
    if pe.is_object(head):  # which has no magic number
        return pe.read_object
    return next((reader for magic, reader in READERS.items() if head.startswith(magic)), None)

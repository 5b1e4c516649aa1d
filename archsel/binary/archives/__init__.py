"""The formats that hold other files. Each is a module with a `members`, and a row of READERS."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..source import File
    from .member import Allowance, Member

    Reader = Callable[[File, Allowance], Iterator[Member]]

HEAD_SIZE = 512  # enough to tell any format
TAR_MAGIC = (257, b"ustar")
COMPRESSIONS = {b"\x1f\x8b\x08": "gzip", b"BZh": "bz2", b"\xfd7zXZ\0": "lzma", b"\x28\xb5\x2f\xfd": "zstd"}

# By an offset and the bytes there. A module loads on first use, since a plain library needs none.
READERS = {
    (0, b"PK\x03\x04"): "zip",
    (0, b"PK\x05\x06"): "zip",
    TAR_MAGIC: "tar",
    **{(0, magic): "tar" for magic in COMPRESSIONS},
}


def reader_for(head: bytes) -> Reader | None:
    for (offset, magic), module in READERS.items():
        if head.startswith(magic, offset):
            reader: Reader = importlib.import_module(f"{__name__}.{module}").members
            return reader
    return None

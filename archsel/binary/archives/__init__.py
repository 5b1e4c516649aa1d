"""The formats that hold other files. Each is a module with a `members`, and a row of READERS."""

from __future__ import annotations

import importlib
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ..source import File
    from .member import Allowance, Member

    Reader = Callable[[File, Allowance], Iterator[Member]]

HEAD_SIZE = 512  # enough to tell any format but a script's payload
SCRIPT = b"#!"
_LONGEST_SCRIPT = 128 << 10  # before a payload; an installer's holds its licence
_ZIP_AFTER_A_LINE = b"\nPK\x03\x04"
TAR_MAGIC = (257, b"ustar")
COMPRESSIONS = {b"\x1f\x8b\x08": "gzip", b"BZh": "bz2", b"\xfd7zXZ\0": "lzma", b"\x28\xb5\x2f\xfd": "zstd"}

# By an offset and the bytes there. A module loads on first use, since a plain library needs none.
READERS = {
    (0, b"PK\x03\x04"): "zip",
    (0, b"PK\x05\x06"): "zip",
    TAR_MAGIC: "tar",
    **{(0, magic): "tar" for magic in COMPRESSIONS},
}


def head_of(read: Callable[[int], bytes]) -> bytes:
    """Read a file's first bytes, and of a script enough to see whether an archive follows it."""
    head = read(HEAD_SIZE)
    return head + read(_LONGEST_SCRIPT) if head.startswith(SCRIPT) else head


def format_of(head: bytes) -> str | None:
    """The module that reads this file. A zipapp or a pex is a zip after a script."""
    script = head.partition(b"\0")[0]
    if script.startswith(SCRIPT) and _ZIP_AFTER_A_LINE in script:
        return "zip"
    return next((module for (offset, magic), module in READERS.items() if head.startswith(magic, offset)), None)


def reader_for(head: bytes) -> Reader | None:
    if not (module := format_of(head)):
        return None
    reader: Reader = importlib.import_module(f"{__name__}.{module}").members
    return reader

"""What a file's name and first bytes say about it."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase

from . import elf
from .archives import SCRIPT
from .source import CorruptError

PACKAGE_ENDINGS = (".whl", ".conda")
TEXT_ENDINGS = (".py", ".pyi", ".pyc", ".h", ".hpp", ".cuh")  # most of a large wheel's files

_UNREAD_ARCHIVES = {
    b"!<arch>\ndebian": "a Debian package",
    b"\xed\xab\xee\xdb": "an RPM package",
    b"7z\xbc\xaf": "a 7z archive",
    b"Rar!\x1a": "a RAR archive",
    b"hsqs": "a SquashFS image",
    b"\x04\x22\x4d\x18": "an LZ4 file",
    b"LZIP\x01": "an lzip file",
    b"MSCF\0\0\0\0": "a cabinet file",
    **dict.fromkeys([b"070701", b"070702", b"070707"], "a cpio archive"),
}
_UNREAD_STARTS = _UNREAD_ARCHIVES | {
    b"\xcf\xfa\xed\xfe": "a macOS binary",
    b"!<thin>": "a thin archive",
    b"\xedCN\x7f": "link-time IR",
    b"\0\0\xff\xff\x02\0": "a Windows object in the big format",
}
_APPIMAGE = (b"AI\1", b"AI\2")  # in the padding of its ELF header
_APPLE_DOUBLE = b"\0\5\x16\7"  # the Finder adds one for each file, under that file's name
_OF_THE_DRIVER = ("libcuda.", "libcudadebugger", "libnv", "libEGL_nvidia", "libGL", "libvdpau_nvidia")
_BINARY_NAME = r"\.(so(\.[0-9.]+)?|a|o|fatbin|whl|conda)$"
_OTHER_NAME = r"\.(dll|pyd|cubin|zip|tar|tgz|tar\.\w+)$"
_LINKER_SCRIPT = (b"/*", b"INPUT", b"GROUP", b"OUTPUT")


def matches(path: str, patterns: Iterable[str]) -> bool:
    """A pattern may match the whole path, or its end from any folder on."""
    path = path.replace(os.sep, "/")
    return any(fnmatchcase(path, pattern) or fnmatchcase(path, f"*/{pattern}") for pattern in patterns)


def known_but_unread(head: bytes) -> str | None:
    return next((kind for start, kind in _UNREAD_STARTS.items() if head.startswith(start)), None)


def unread_archive(head: bytes) -> str | None:
    """What kind of archive this is, for one that archsel does not read."""
    if head.startswith(SCRIPT) and b"\0" in head:
        return "a script with packed data, such as an installer"
    if head.startswith(elf.MAGIC) and head.startswith(_APPIMAGE, 8):
        return "an AppImage"
    return known_but_unread(head) if head.startswith(tuple(_UNREAD_ARCHIVES)) else None


def is_no_content(path: str, head: bytes) -> bool:
    """A container's runtime leaves an empty file where it mounted each of the driver's libraries."""
    return head.startswith(_APPLE_DOUBLE) or (not head and os.path.basename(path).startswith(_OF_THE_DRIVER))


def is_windows_image(path: str, head: bytes) -> bool:
    """Text can start with MZ too."""
    return b"PE\0\0" in head or (path.lower().endswith((".dll", ".pyd", ".exe")) and any(head[0x3C:0x40]))


def is_misnamed(path: str, head: bytes, named: bool) -> bool:
    """For a file in no known format: whether its name says that it could hold GPU code."""
    is_binary = re.search(_BINARY_NAME, path.lower()) and not head.startswith(_LINKER_SCRIPT)
    is_other = re.search(_OTHER_NAME, path.lower())
    is_package = path.lower().endswith(PACKAGE_ENDINGS)
    is_surely_broken = is_binary and (is_package or not head)
    if is_surely_broken or (named and (is_binary or is_other)):
        raise CorruptError(path, "it does not start as its kind of file does" if head else "it is empty")
    return bool(is_binary or (is_other and head))

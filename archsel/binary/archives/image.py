"""Saved container images, in Docker's layout or OCI's: the files that a container would see."""

from __future__ import annotations

import io
import json
import os
import posixpath
import re
import tarfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import islice
from typing import IO, Any, NamedTuple

from ..sniff import TEXT_ENDINGS
from ..source import CorruptError, File, UnreadError
from . import HEAD_SIZE, tar
from .member import Allowance, Member, damage_reported, spooled

_PART = r"""blobs/\w+/\w+ | \w+/(layer\.tar|VERSION|json) | (sha256:)?[0-9a-f]{64}[.\w]*
    | (manifest|index)\.json | oci-layout | repositories"""
_MOST_PARTS = 10_000
_LARGEST_MANIFEST = 4 << 20
_WHITEOUT, _OPAQUE = ".wh.", ".wh..wh..opq"


class Parts(NamedTuple):
    """The files that an image is saved as, by their names."""

    has: Callable[[str], bool]
    open: Callable[[str], AbstractContextManager[File]]


def in_folder(folder: str) -> Parts:
    @contextmanager
    def opened(name: str) -> Iterator[File]:
        with open(os.path.join(folder, name), "rb") as stream:
            yield File(os.path.join(folder, name), stream)

    return Parts(
        lambda name: ".." not in name and not os.path.isabs(name) and os.path.isfile(f"{folder}/{name}"), opened
    )


@contextmanager
def in_tar(file: File, allowance: Allowance) -> Iterator[Parts | None]:
    """None for a tar file that does not start as an image does. The manifest may come last, so it must be seekable."""
    start = islice(tar.entries(file, allowance), 10)
    firsts = (member.name for info, member in start if not info or info.isfile())
    if not re.fullmatch(_PART, next(firsts, ""), re.VERBOSE):
        yield None
    elif not tar.is_compressed(file.whole().head(HEAD_SIZE)):
        yield _listed(file)
    else:
        with spooled(file.path, b"", tar.as_one(file, allowance).open(), 0, file, 0, fine=False) as plain:
            yield _listed(plain)


def _listed(file: File) -> Parts:
    size = file.whole().size
    file.stream.seek(0)
    with damage_reported(file.path, tarfile.TarError, IndexError):
        infos = {_normal(info.name): info for info in islice(tarfile.TarFile(fileobj=file.stream), _MOST_PARTS)}
    files = {name: info for name, info in infos.items() if info.isfile()}
    for name, info in infos.items():  # a layer that occurs twice is a link
        target = _normal(posixpath.join(posixpath.dirname(name) if info.issym() else "", info.linkname))
        files |= {name: files[target]} if target in files and (info.issym() or info.islnk()) else {}

    def opened(name: str) -> AbstractContextManager[File]:
        start, length = files[name].offset_data, files[name].size
        if start + length > size:
            raise CorruptError(file.path, f"{name} is cut short")
        packing = file.packing or float
        window: Any = _Window(file.stream, start, length)
        return nullcontext(File(f"{file.path}/{name}", window, lambda offset: packing(start + offset)))

    return Parts(files.__contains__, opened)


class _Window(io.RawIOBase):
    def __init__(self, stream: IO[bytes], start: int, size: int) -> None:
        self._stream, self._start, self._size, self._at = stream, start, size, 0

    def read(self, size: int = -1) -> bytes:
        left = max(0, self._size - self._at)
        self._stream.seek(self._start + self._at)
        data = self._stream.read(left if size < 0 else min(size, left))
        self._at += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._at = offset + (0, self._at, self._size)[whence]
        return self._at


def stacks(parts: Parts) -> list[list[str]]:
    """The layers of each image, lowest first. Empty if this is no image."""
    try:
        if parts.has("manifest.json"):
            found = [list(map(_normal, image["Layers"])) for image in _json(parts, "manifest.json")]
        else:
            found = list(_of_index(parts, _json(parts, "index.json"), set())) if parts.has("index.json") else []
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        return []
    return [layers for layers in found if layers]


def _of_index(parts: Parts, document: Any, seen: set[str]) -> Iterator[list[str]]:
    """An index also names the platforms that were not saved, and attestations, which are no tar files."""
    layers = document.get("layers") or ()
    yield [_blob(layer) for layer in layers if "tar" in layer.get("mediaType", "tar")]
    for name in map(_blob, document.get("manifests") or ()):
        if parts.has(name) and name not in seen:
            seen.add(name)
            yield from _of_index(parts, _json(parts, name), seen)


def _blob(descriptor: Any) -> str:
    return "blobs/" + str(descriptor["digest"]).replace(":", "/")


def _json(parts: Parts, name: str) -> Any:
    with parts.open(name) as file:
        return json.loads(file.whole().head(_LARGEST_MANIFEST))


def _normal(name: str) -> str:
    return posixpath.normpath(f"/{name}").lstrip("/")


class Overlay:
    """Takes an image's layers from the top down. What a layer replaces or deletes, it hides in those below."""

    def __init__(self, layers: Sequence[str]) -> None:
        self._left = len(layers)
        self._gone: set[str] = set()  # with all that is under them
        self._emptied: set[str] = set()
        self._folders: set[str] = set()

    def visible(self, layer: File, allowance: Allowance) -> Iterator[Member]:
        self._left -= 1
        gone, emptied, folders, linked = set[str](), set[str](), set[str](), dict[str, str]()
        try:
            for info, member in tar.entries(layer, allowance):
                if not info:
                    if any(member.open()(HEAD_SIZE)):  # else it is an empty layer
                        raise UnreadError("a layer that is no tar file")
                    return
                if info.name.endswith(TEXT_ENDINGS):
                    continue
                path = _normal(info.name)
                folder, name = posixpath.split(path)
                if name.startswith(_WHITEOUT):
                    gone.add(posixpath.join(folder, name.removeprefix(_WHITEOUT)))
                    emptied.update([folder] if name == _OPAQUE else [])
                    continue
                if self._left:
                    (folders if info.isdir() else gone).add(path)
                if info.isfile() and not self._hides(path):
                    yield member
                elif info.islnk() and not self._hides(path) and self._hides(_normal(info.linkname)):
                    linked[_normal(info.linkname)] = path
            # A file lives on under another name, and its bytes have gone by.
            for member in tar.members(layer, allowance) if linked else ():
                if other := linked.get(_normal(member.name)):
                    yield member._replace(name=other)
        finally:
            self._gone |= gone
            self._emptied |= emptied
            self._folders |= folders

    def _hides(self, path: str) -> bool:
        if path in self._gone or path in self._folders:
            return True
        while path and (self._gone or self._emptied):
            path = path.rpartition("/")[0]
            if path in self._gone or path in self._emptied:
                return True
        return False

"""Walks files, folders and archives, and yields what each file turned out to be."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple

from ..diagnostics import ArchselError
from . import archives, objects, pool, sniff
from .container import Container, any_kernels, more_than_stubs
from .found import Binary, Broken, Found, NoCode, Passed, Unread
from .objects import pe
from .objects.layout import Layout
from .source import MAX_IMAGES, CorruptError, File, UnreadError

if TYPE_CHECKING:
    from .archives.image import Parts
    from .archives.member import Allowance, Member

MAX_DEPTH = 6  # archives within archives


class Reading(NamedTuple):
    """How much of each file to read."""

    only: Sequence[str] = ()
    exact: bool = True  # tell link stubs from kernels in every file, as a verdict needs
    sizes: bool = False
    archives: bool = True
    pool: Literal["always", "where it decides", "never"] = "always"
    enough: Callable[[Container], bool] | None = None  # stops reading a file at the container for which this holds
    progress: Callable[[str], None] | None = None


class _Place(NamedTuple):
    """Where a file lies."""

    package: str = ""
    depth: int = 0
    allowance: Allowance | None = None
    is_strict: bool = True  # damage is an error. Elsewhere it is listed: packages ship damaged files as test data


def walk(paths: Iterable[str], reading: Reading) -> Iterator[Found]:
    """Each path is one that a user named, so it must be something readable."""
    seen: set[object] = set()
    for path in dict.fromkeys(paths):
        found = _pooled(path, _on_disk([path], reading, seen, named=True))
        yield from _or_no_code(path, found)


def walk_files(paths: Iterable[str], name: str, reading: Reading) -> Iterator[Found]:
    """Files that belong together under `name`, and that nobody vouches for."""
    return _pooled(name, _on_disk(list(paths), reading, set(), named=False))


def _on_disk(paths: list[str], reading: Reading, seen: set[object], named: bool) -> Iterator[Found]:
    waiting = [(path, named) for path in reversed(paths)]  # a stack, since folders can nest deeper than calls
    while waiting:
        path, is_named = waiting.pop()
        try:
            status = os.stat(path)
            mode = status.st_mode
            if not stat.S_ISDIR(mode) and not stat.S_ISREG(mode):
                if is_named:
                    raise ArchselError("missing-file", f"{path} is neither a file nor a folder")
            elif stat.S_ISREG(mode):
                yield from _disk_file(path, reading, seen, is_named)
            elif not _is_new((status.st_dev, status.st_ino or path), seen):
                yield Passed(path, "", filtered=False)
            elif reading.archives and (in_image := _image_in_folder(path, reading)):
                yield from in_image
            else:
                # Links last, so that a library is listed under its own name.
                entries = sorted(os.scandir(path), key=lambda entry: (entry.is_symlink(), entry.name), reverse=True)
                waiting += [(entry.path, False) for entry in entries if not _leads_nowhere(entry)]
        except OSError as error:
            yield Broken(path, "", ArchselError("missing-file", f"cannot read {path}: {error.strerror or error}"))
        except ArchselError as error:
            yield Broken(path, "", error)


def _leads_nowhere(entry: os.DirEntry[str]) -> bool:
    return entry.is_symlink() and not os.path.exists(entry.path)


def _is_new(identity: object, seen: set[object]) -> bool:
    is_new = identity not in seen
    seen.add(identity)
    return is_new


def _disk_file(path: str, reading: Reading, seen: set[object], named: bool) -> Iterator[Found]:
    if not named and path.endswith(sniff.TEXT_ENDINGS):
        return
    with open(path, "rb") as stream:
        head = archives.head_of(stream.read) if reading.archives else stream.read(archives.HEAD_SIZE)
        kind = _kind(path, head, reading, named, _Place())
        if not isinstance(kind, str):
            yield from filter(None, [kind])
        elif _is_new(os.path.realpath(path), seen):
            yield from _read(File(path, stream), kind, head, reading, named, _Place())
        else:
            yield Passed(path, "", filtered=False)


def _kind(path: str, head: bytes, reading: Reading, named: bool, place: _Place) -> str | Found | None:
    """For a file that is worth reading, "archive", "object" or "ptx". Else what there is to say of it, if anything."""
    if reading.archives and archives.reader_for(head):
        return "archive"
    if reading.archives and (why := sniff.unread_archive(head)):  # it may hold a file that matches
        return Unread(path, place.package, why, is_essential=named)
    if not named and sniff.is_no_content(path, head):
        return None
    if reading.only and not sniff.matches(path, reading.only):
        return Passed(path, place.package, filtered=True)
    if why := sniff.known_but_unread(head):
        return Unread(path, place.package, why, is_essential=named)
    if objects.reader_for(head) and (not head.startswith(pe.MAGIC) or sniff.is_windows_image(path, head)):
        return "object"
    if path.lower().endswith(".ptx"):
        return "ptx"
    if sniff.is_misnamed(path, head, named):
        return Unread(path, place.package, "not the format that its name says", is_misnamed=True)
    return Unread(path, place.package, "not a binary, an archive or PTX") if named else None


def _read(file: File, kind: str, head: bytes, reading: Reading, named: bool, place: _Place) -> Iterator[Found]:
    if reading.progress:
        reading.progress(f"reading {os.path.basename(file.path)}")
    try:
        if kind == "archive":
            yield from _archive(file, head, reading, named, place)
        elif kind == "ptx":
            if not (images := [found for found in pool.search(file.whole()) if found.extent.size]):
                raise UnreadError("not PTX that names its version and target")
            yield from _loose(file.path, place.package, images)
        elif reader := objects.reader_for(head):
            yield from _binary(file.path, place.package, reader(file.whole()), reading)
    except UnreadError as error:
        yield Unread(file.path, place.package, str(error), is_essential=named)


def _loose(path: str, package: str, images: list[Container]) -> Iterator[Binary]:
    if images := [image for image in images if image.entries]:
        yield Binary(path, package, (), images, is_loose=True)


def _binary(path: str, package: str, layout: Layout, reading: Reading) -> Iterator[Binary]:
    if layout.loose:
        yield from _loose(path, package, [layout.loose])
        return
    registered, is_enough = _until(layout.registered, reading.enough)
    has_kernels = any_kernels(registered) if reading.exact else more_than_stubs(registered)
    others: list[Container] = []
    wants_pool = reading.pool == "always" or (reading.pool != "never" and not has_kernels)
    if wants_pool and not is_enough:
        search = pool.sample if reading.enough else pool.search
        found = (container for data in layout.data for container in search(data) if container.entries)
        others, _ = _until(found, reading.enough)
    if has_kernels or any_kernels(others):
        yield Binary(path, package, registered, others, layout.uses_torch)


def _until(containers: Iterable[Container], enough: Callable[[Container], bool] | None) -> tuple[list[Container], bool]:
    taken = []
    for container in containers:
        taken.append(container)
        if enough and enough(container):
            return taken, True
    return taken, False


def _archive(file: File, head: bytes, reading: Reading, named: bool, outer: _Place) -> Iterator[Found]:
    from .archives.member import Allowance  # slow to import, and a plain library has no use for it

    if outer.depth >= MAX_DEPTH:
        raise ArchselError("too-large", f"{outer.package} has archives nested more than {MAX_DEPTH} deep")
    allowance = outer.allowance or Allowance(file.path, file.whole().size)
    is_package = file.path.lower().endswith(sniff.PACKAGE_ENDINGS)
    is_strict = (named or is_package) and outer.is_strict
    place = _Place(outer.package or file.path, outer.depth + 1, allowance, is_strict)
    found = _pooled(file.path, _contents(file, head, reading, place))
    try:
        yield from _or_no_code(file.path, found, place.package) if is_strict and not outer.depth else found
    except CorruptError as error:
        if is_strict:
            raise
        yield Unread(file.path, outer.package, _why(error))


def _contents(file: File, head: bytes, reading: Reading, place: _Place) -> Iterator[Found]:
    members = archives.reader_for(head)
    assert members and place.allowance
    if archives.format_of(head) == "tar":
        from .archives import image

        with image.in_tar(file, place.allowance) as parts:
            if parts and (stacks := image.stacks(parts)):
                yield from _images(file.path, parts, stacks, reading, place)
                return
    for member in members(file, place.allowance):
        yield from _member(file, member, reading, place)


def _image_in_folder(folder: str, reading: Reading) -> Iterator[Found] | None:
    if not any(os.path.isfile(os.path.join(folder, name)) for name in ("oci-layout", "manifest.json")):
        return None
    from .archives import image

    parts = image.in_folder(folder)
    stacks = image.stacks(parts)
    return _pooled(folder, _images(folder, parts, stacks, reading, _Place(folder, 1))) if stacks else None


def _images(path: str, parts: Parts, stacks: list[list[str]], reading: Reading, place: _Place) -> Iterator[Found]:
    from .archives.image import Overlay
    from .archives.member import Allowance

    seen: set[object] = set()  # images that were saved together share layers
    for layers in stacks:
        overlay = Overlay(layers)
        for name in reversed(layers):
            if not parts.has(name):
                yield Unread(f"{path}/{name}", place.package, "a layer that was not saved", is_essential=True)
                continue
            with parts.open(name) as layer:
                allowance = place.allowance or Allowance(layer.path, layer.whole().size)
                inner = _Place(place.package, place.depth + 1, allowance, is_strict=False)
                try:
                    for member in overlay.visible(layer, allowance):
                        if len(stacks) == 1 or _is_new((name, member.name), seen):
                            yield from _member(layer, member, reading, inner)
                except (CorruptError, UnreadError) as error:
                    yield Unread(layer.path, place.package, _why(error), is_essential=True)


def _member(archive: File, member: Member, reading: Reading, place: _Place) -> Iterator[Found]:
    from .archives.member import spooled

    path = f"{archive.path}/{member.name or os.path.splitext(os.path.basename(archive.path))[0]}"
    if path.endswith(sniff.TEXT_ENDINGS):
        return
    try:
        read = member.open()
        start = archive.stream.tell()
        head = archives.head_of(read)
        kind = _kind(path, head, reading, False, place)
        if not isinstance(kind, str):
            yield from filter(None, [kind])
            return
        assert place.allowance
        place.allowance.check(member.size)
        with spooled(path, head, read, member.size, archive, start, reading.sizes) as file:
            yield from _read(file, kind, head, reading, False, place)
    except (CorruptError, UnreadError) as error:
        if place.is_strict and isinstance(error, CorruptError):
            raise
        yield Unread(path, place.package, _why(error))


def _why(error: CorruptError | UnreadError) -> str:
    return f"damaged: {error.damage}" if isinstance(error, CorruptError) else str(error)


def _pooled(path: str, found: Iterable[Found]) -> Iterator[Found]:
    """The loose files of an archive or a folder are one pool."""
    loose: list[Binary] = []
    for each in found:
        if not isinstance(each, Binary) or not each.is_loose:
            yield each
        elif len(loose) < MAX_IMAGES:
            loose.append(each)
        else:
            raise ArchselError("too-large", f"{path} has more than {MAX_IMAGES:,} images")
    images = [image for each in loose for image in each.pool]
    if any_kernels(images):
        name = loose[0].path if len(loose) == 1 else f"{path.rstrip('/')}/(loose files)"
        yield Binary(name, loose[0].package, (), images)


def _or_no_code(path: str, found: Iterable[Found], package: str = "") -> Iterator[Found]:
    nothing = True
    for each in found:
        nothing = False
        yield each
    if nothing:
        yield NoCode(path, package)

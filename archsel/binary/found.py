"""What a file turned out to be. `package` is the outermost archive that it lies in, or empty."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ..cuda.targets import Pair
from ..diagnostics import ArchselError
from .container import Container


class Binary(NamedTuple):
    """A file with GPU code. Its containers can be looked into only until the walk goes on."""

    path: str
    package: str
    registered: Sequence[Container]
    pool: Sequence[Container] = ()  # code that the library picks from and loads for itself
    uses_torch: bool = False
    is_loose: bool = False  # a .cubin or .ptx file, which the walk has yet to pool with its neighbours

    @property
    def containers(self) -> list[Container]:
        return [*self.registered, *self.pool]

    @property
    def toolkit(self) -> Pair | None:
        """The newest that built a part of it, from the cheapest container of each kind."""
        samples: dict[object, Container] = {}
        for container in sorted(self.registered or self.pool, key=lambda container: container.cost):
            samples.setdefault((container.before_13, frozenset(image.toolkit for image in container.images)), container)
        return max(filter(None, (container.toolkit for container in samples.values())), default=None)


class Unread(NamedTuple):
    """It could hold GPU code, in a form that archsel does not read."""

    path: str
    package: str
    why: str
    is_misnamed: bool = False  # else it is sound, and for another system
    is_essential: bool = False  # a file that was named, or a layer of an image: no check holds without it


class Broken(NamedTuple):
    path: str
    package: str
    error: ArchselError


class NoCode(NamedTuple):
    """Given for a path that was named, and for a package in a folder."""

    path: str
    package: str


class Passed(NamedTuple):
    """Not read: it matched no pattern, or was read before under another name."""

    path: str
    package: str
    filtered: bool


Found = Binary | Unread | Broken | NoCode | Passed

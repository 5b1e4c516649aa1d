"""The uv project that owns an environment. `uv sync` and `uv run` put back whatever its lock says."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from . import toml
from .records import normal


class Place(NamedTuple):
    options: tuple[str, ...]  # of `uv add`, for that list of requirements
    marker: str  # without the same one, uv would add a second requirement


class UvProject(NamedTuple):
    folder: Path
    locked: list[dict[str, Any]]
    settings: dict[str, Any]  # its table `tool.uv`

    def versions_of(self, name: str) -> list[str]:
        return [str(each.get("version")) for each in self.locked if each.get("name") == normal(name)]

    @property
    def option(self) -> list[str]:
        """What leads uv to it from the working folder."""
        return [] if self.folder == Path.cwd() else ["--project", str(self.folder)]

    def builds(self, name: str) -> bool:
        """Whether it has locked this package from a folder, an archive or a repository, and not from an index."""
        entries = (each for each in self.locked if each.get("name") == normal(name))
        sources = (source for each in entries for source in toml.tables(each, "source"))
        return any("registry" not in source and ".whl" not in str(source) for source in sources)

    def overrides(self, name: str) -> bool:
        return bool(_declaring(self.settings.get("override-dependencies"), name))

    def places_of(self, name: str) -> list[Place]:
        """Each place in the workspace that declares this package; else the one to declare it in."""
        found = []
        for folder in self._members():
            declared = toml.read(folder / "pyproject.toml")
            member = toml.value(declared, "project", "name")
            where = ("--package", str(member)) if member and folder != self.folder else ()
            for option, texts in _lists(declared):
                found += [Place((*where, *option), text.partition(";")[2].strip()) for text in _declaring(texts, name)]
        has_a_project = "project" in toml.read(self.folder / "pyproject.toml")
        return found or [Place(() if has_a_project else ("--dev",), "")]

    def _members(self) -> list[Path]:
        patterns = toml.value(self.settings, "workspace", "members")
        named = (glob.glob(f"{glob.escape(str(self.folder))}/{each}") for each in patterns or ())
        return list(dict.fromkeys([self.folder, *(Path(folder) for folders in named for folder in sorted(folders))]))

    def indexes_of(self, name: str) -> list[str]:
        """The addresses of the indexes that the project names for a package."""
        sources = self.settings.get("sources")
        keys = [key for key in sources if normal(key) == normal(name)] if isinstance(sources, dict) else []
        named = [source.get("index") for key in keys for source in toml.tables(sources, key)]
        indexes = toml.tables(self.settings, "index")
        return [str(index.get("url")).rstrip("/") for index in indexes if index.get("name") in filter(None, named)]


def _lists(declared: dict[str, Any]) -> Iterator[tuple[tuple[str, ...], object]]:
    """Yield each list of requirements in a pyproject.toml, after the option that names it."""
    yield (), toml.value(declared, "project", "dependencies")
    yield ("--dev",), toml.value(declared, "tool", "uv", "dev-dependencies")
    for extras in toml.tables(declared, "project", "optional-dependencies"):
        yield from ((("--optional", extra), texts) for extra, texts in extras.items())
    for groups in toml.tables(declared, "dependency-groups"):
        yield from ((("--group", group), texts) for group, texts in groups.items())


def _declaring(texts: object, name: str) -> list[str]:
    """Those in a list of requirements that are for this package."""
    starts = (re.match(r"\s*([\w.-]+).*", str(text)) for text in (texts if isinstance(texts, list) else ()))
    return [start[0] for start in starts if start and normal(start[1]) == normal(name)]


def owner_of(prefix: Path) -> UvProject | None:
    name = os.environ.get("UV_PROJECT_ENVIRONMENT") or ".venv"
    for folder in (prefix.parent, Path.cwd(), *Path.cwd().parents):
        if os.path.isfile(folder / "uv.lock") and os.path.realpath(folder / name) == os.path.realpath(prefix):
            settings = toml.tables(toml.read(folder / "pyproject.toml"), "tool", "uv")
            return UvProject(folder, toml.tables(toml.read(folder / "uv.lock"), "package"), next(iter(settings), {}))
    return None

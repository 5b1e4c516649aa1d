"""The uv project that owns an environment. `uv sync` and `uv run` put back whatever its lock says."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any, NamedTuple

from . import toml
from .records import normal


class UvProject(NamedTuple):
    folder: Path
    locked: list[dict[str, Any]]
    settings: dict[str, Any]  # its table `tool.uv`

    def versions_of(self, name: str) -> list[str]:
        return [str(each.get("version")) for each in self.locked if each.get("name") == normal(name)]

    def indexes_of(self, name: str) -> list[str]:
        """The addresses of the indexes that the project names for a package."""
        sources = self.settings.get("sources")
        keys = [key for key in sources if normal(key) == normal(name)] if isinstance(sources, dict) else []
        named = [source.get("index") for key in keys for source in toml.tables(sources, key)]
        indexes = toml.tables(self.settings, "index")
        return [str(index.get("url")).rstrip("/") for index in indexes if index.get("name") in filter(None, named)]


def owner_of(prefix: Path) -> UvProject | None:
    name = os.environ.get("UV_PROJECT_ENVIRONMENT") or ".venv"
    for folder in (prefix.parent, Path.cwd(), *Path.cwd().parents):
        if os.path.isfile(folder / "uv.lock") and os.path.realpath(folder / name) == os.path.realpath(prefix):
            settings = toml.tables(toml.read(folder / "pyproject.toml"), "tool", "uv")
            return UvProject(folder, toml.tables(toml.read(folder / "uv.lock"), "package"), next(iter(settings), {}))
    return None

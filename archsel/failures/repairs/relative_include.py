"""A relative `-I` that was meant from the project's folder | each of them from that folder, in the same order"""

from __future__ import annotations

import posixpath
from collections.abc import Iterator

from ..failure import Failure
from ..repair import Repair, Site

_PROJECT_FILES = ("setup.py", "pyproject.toml")
_FLAGS = {"I": "-I", "include-path": "-I", "isystem": "-isystem", "system-include": "-isystem", "iquote": "-iquote"}


def repairs(failure: Failure, site: Site) -> Iterator[Repair]:
    """setuptools used to compile in the project's folder, and ninja runs elsewhere."""
    if not (header := failure.missing_header) or not site.call.sources:
        return
    searched = _searched(site, failure.is_nvcc)
    relative = [folder for _, folder in searched if not posixpath.isabs(folder)]
    for project in _projects(posixpath.join(site.folder, site.call.sources[0]), site):
        if holding := [folder for folder in relative if site.exists(_from(project, f"{folder}/{header}"))]:
            added = []
            for flag, folder in searched:
                if folder in relative and site.exists(_from(project, folder)):
                    added += [flag, _from(project, folder)]
                added += [flag, folder]  # the build's own folder may hold generated headers
            yield Repair(f"-I{holding[0]} is relative", "make it absolute in setup.py", tuple(added), tuple(_FLAGS))
            return


def _searched(site: Site, is_nvcc: bool) -> list[tuple[str, str]]:
    """Each folder for headers, with its flag."""
    found = []
    for name, value, _ in site.call.arguments:
        if name in _FLAGS:
            found += [(_FLAGS[name], folder) for folder in (value.split(",") if is_nvcc else [value])]
    return found


def _from(project: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(project, path))


def _projects(path: str, site: Site) -> Iterator[str]:
    """Those that hold the source, and then those that hold the build's folder. Nearest first."""
    for folder in (posixpath.dirname(posixpath.normpath(path)), site.folder):
        while folder.strip("/"):
            if folder != site.folder and any(site.exists(f"{folder}/{name}") for name in _PROJECT_FILES):
                yield folder
            folder = posixpath.dirname(folder)

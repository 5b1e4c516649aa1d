"""A relative `-I` that was meant from the project's folder | that folder"""

from __future__ import annotations

import posixpath
from collections.abc import Iterator

from ..failure import Failure
from ..repair import Repair, Site

_PROJECT_FILES = ("setup.py", "pyproject.toml")


def repairs(failure: Failure, site: Site) -> Iterator[Repair]:
    """setuptools used to compile in the project's folder, and ninja runs elsewhere."""
    if not (header := failure.missing_header) or not site.sources:
        return
    for project in _projects(posixpath.join(site.folder, site.sources[0]), site):
        for folder in site.includes:
            meant = posixpath.normpath(posixpath.join(project, folder))
            if not posixpath.isabs(folder) and site.exists(f"{meant}/{header}"):
                yield Repair(f"-I{folder} is relative", "make it absolute in setup.py", (f"-I{meant}",))
                return


def _projects(path: str, site: Site) -> Iterator[str]:
    """Those that hold the source, and then those that hold the build's folder. Nearest first."""
    for folder in (posixpath.dirname(posixpath.normpath(path)), site.folder):
        while folder.strip("/"):
            if any(site.exists(f"{folder}/{name}") for name in _PROJECT_FILES):
                yield folder
            folder = posixpath.dirname(folder)

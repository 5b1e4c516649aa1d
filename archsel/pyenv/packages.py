"""The packages that an environment would import, and their compiled files."""

from __future__ import annotations

import csv
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path

from ..diagnostics import Diagnostic, warning
from . import records
from .python import Environment
from .records import LOADABLE, Package, normal

_OF_ONE_PYTHON = r"\.(?:cpython-|cp)(?P<major>3)(?P<minor>[0-9]{1,2})[a-z]*-[\w-]+\.(?:so|pyd)$"


def packages(environment: Environment) -> tuple[list[Package], list[Diagnostic]]:
    """Each file belongs to the first that claims it. What a broken record leaves out still counts, under its folder."""
    found, notes = [], []
    for record in _records(environment):
        try:
            found.append(records.read(record))
        except (OSError, ValueError, csv.Error, KeyError, TypeError) as error:
            why = getattr(error, "strerror", None) or error
            notes.append(warning("unread-file", f"the record {record} is broken ({why})", "reinstall that package"))
    found.sort(key=_depth_of_its_folder, reverse=True)  # a project inside another keeps its own files
    found.sort(key=lambda package: package.by_conda and package.site is not None)  # conda's own records know better
    found += [package for site in environment.sites for package in _by_folder(site)]
    return list(_imported(found, environment)), notes


def _depth_of_its_folder(package: Package) -> float:
    """For an editable install. Any other lists its own files, and so comes first."""
    return package.editable_folder.count(os.sep) if package.editable_folder else math.inf


def _records(environment: Environment) -> Iterator[Path]:
    for site in environment.sites:
        infos = [site] if site.suffix == ".egg" else sorted(site.glob("*.*-info"))
        yield from (info for info in infos if not info.name.startswith("~"))  # pip leaves such when it is interrupted
    yield from sorted(environment.path.glob("conda-meta/*.json"))


def _by_folder(site: Path) -> Iterator[Package]:
    is_project = not site.name.endswith("-packages")
    passed_over = records.NOT_LOADED if is_project else ()
    for entry in records.entries(str(site)):
        name = entry.name.partition(".")[0]
        if name.isidentifier() and name not in passed_over and not entry.name.endswith((".egg", "-info")):
            files = records.walk(entry.path, passed_over) if entry.is_dir() else filter(LOADABLE.search, [entry.path])
            yield Package(name, None, list(files), site)


def _imported(found: list[Package], environment: Environment) -> Iterator[Package]:
    """Without what an earlier site hides, and without the modules of other Pythons."""
    owned, sites = set[str](), dict[str, list[Path]]()
    for package in found:
        if package.site and package.version:
            its_sites = sites.setdefault(normal(package.name), [])
            its_sites += [] if package.site in its_sites else [package.site]
    for package in found:
        files = {os.path.realpath(file) if os.path.islink(file) else file: file for file in package.files}
        unowned = (file for real, file in files.items() if real not in owned)
        own = [file for file in unowned if is_for_python(environment.version, file)]
        own = _without_twins(own)
        owned.update(files)
        if package.site and package.version:
            if sites[normal(package.name)][0] != package.site:
                continue
            package = package._replace(hides_a_copy=len(sites[normal(package.name)]) > 1)
        yield package._replace(files=[file for file in own if not _is_hidden(file, package.site, environment)])


def _without_twins(files: list[str]) -> list[str]:
    """Python takes a module that is tagged for its own version before one of that name for any."""
    tagged = {file[: tag.start()] for file in files if (tag := re.search(_OF_ONE_PYTHON, file))}
    return [file for file in files if not file.endswith(".abi3.so") or file.removesuffix(".abi3.so") not in tagged]


def is_for_python(version: str | None, file: str) -> bool:
    tag = re.search(_OF_ONE_PYTHON, file)
    return not tag or version in (None, f"{tag['major']}.{tag['minor']}")


def _is_hidden(file: str, site: Path | None, environment: Environment) -> bool:
    """By a package or module of its name in an earlier site. NVIDIA's libraries are found by their paths instead."""
    if not site or site not in environment.sites[1:] or site not in Path(file).parents:
        return False
    top = Path(file).relative_to(site).parts[0]
    earlier = environment.sites[: environment.sites.index(site)]
    names = [f"{top}/__init__.py", *([top] if LOADABLE.search(top) else [])]
    return top != "nvidia" and any(os.path.isfile(other / name) for other in earlier for name in names)

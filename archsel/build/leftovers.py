"""Finds built files that do not hold what the plan asks for: Make does not rebuild for another spec."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterable, Iterator
from itertools import islice

from ..binary.container import LTO, Container
from ..binary.found import Binary
from ..binary.walk import Reading, walk_files
from ..cuda.targets import Target, Toolkit
from ..plan.retarget import Wanted, retarget

MAX_FILES = 20_000  # looked at, since the folder could be anything

_BUILT = (".o", ".a", ".so", ".fatbin")
_OTHER_FOLDERS = (".", "CompilerId", "meson-private", "site-packages", "node_modules", "__pycache__")


def leftovers(
    folders: Iterable[str], fresh: Collection[str], wanted: Wanted, toolkit: Toolkit
) -> dict[str, list[Target]]:
    """Each such file, with what it has."""
    paths = [path for path in islice(_files(folders), MAX_FILES) if path not in fresh and _may_be_built(path)]
    stale = {}
    for found in walk_files(paths, "", Reading(archives=False, pool="never")):
        for container in found.registered if isinstance(found, Binary) else ():
            if _falls_short(container, wanted, toolkit):
                stale[found.path] = sorted(image.target for image in container.images)
                break
    return stale


def _falls_short(container: Container, wanted: Wanted, toolkit: Toolkit) -> bool:
    if container.device_linked or any(entry.kind == LTO for entry in container.entries):
        return False  # these hold less than their call asked for
    has = [image.target for image in container.images]
    return not set(map(str, retarget(has, wanted, toolkit))) <= set(map(str, has)) and container.has_kernels


def _files(folders: Iterable[str]) -> Iterator[str]:
    """Nearest first."""
    waiting = list(dict.fromkeys(map(os.path.realpath, folders)))
    known = set(waiting)
    for folder in waiting:
        try:
            entries = list(os.scandir(folder))
        except OSError:
            continue
        if any(entry.name in ("pyvenv.cfg", "conda-meta", "nvvm") for entry in entries):
            continue  # an environment or a toolkit
        for entry in entries:
            if (
                entry.is_dir(follow_symlinks=False)
                and not entry.name.startswith(_OTHER_FOLDERS)
                and entry.path not in known
            ):
                waiting.append(entry.path)
            yield entry.path


def _may_be_built(path: str) -> bool:
    name = os.path.basename(path)
    looks_built = (
        name.endswith(_BUILT) or ".so." in name or ("." not in name and os.access(path, os.X_OK)) or name == "a.out"
    )
    return looks_built and os.path.isfile(path) and not os.path.islink(path) and not name.startswith("CMakeDetermine")

"""Finds built files that do not hold what the plan asks for: Make does not rebuild for another spec."""

from __future__ import annotations

import os

from ..binary.container import LTO, Container
from ..binary.found import Binary
from ..binary.walk import Reading, walk_files
from ..cuda import coverage
from ..cuda.targets import Target, are_specific
from ..plan.retarget import retarget
from . import files
from .ended import Ended

_BUILT = (".o", ".a", ".so", ".fatbin", "a.out")


def leftovers(ended: Ended) -> dict[str, list[Target]]:
    """Each such file, with what it has."""
    outputs = (os.path.join(record.folder, record.output) for record in ended.compiles if record.folder)
    fresh = set(map(os.path.realpath, outputs))
    made = {frozenset(map(str, record.after)) for record in ended.compiles}
    paths = [path for path in files.of_build(ended) if path not in fresh and _may_be_built(path)]
    stale = {}
    for found in walk_files(paths, "", Reading(archives=False, pool="never")):
        for container in found.registered if isinstance(found, Binary) else ():
            has = sorted(image.target for image in container.images)
            if frozenset(map(str, has)) not in made and _falls_short(container, has, ended):
                stale[found.path] = has
                break
    return stale


def _falls_short(container: Container, has: list[Target], ended: Ended) -> bool:
    if container.device_linked or any(entry.kind == LTO for entry in container.entries):
        return False  # these hold less than their call asked for
    if are_specific(has):  # the file may be written for those GPUs, or be left from another spec
        is_enough = all(coverage.chosen(has, capability) for capability in ended.capabilities)
    else:
        is_enough = set(map(str, retarget(has, ended.setting.wanted, ended.toolkit))) <= set(map(str, has))
    return not is_enough and container.has_kernels


def _may_be_built(path: str) -> bool:
    name = os.path.basename(path)
    looks_built = name.endswith(_BUILT) or ".so." in name or ("." not in name and os.access(path, os.X_OK))
    return looks_built and os.path.isfile(path) and not os.path.islink(path) and not name.startswith("CMakeDetermine")

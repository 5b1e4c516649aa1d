"""The modules without which a package is of no use, so that no other that runs makes up for them."""

from __future__ import annotations

import os
from pathlib import Path

from ..pyenv.habits import top_package
from ..pyenv.imports import is_imported_with
from ..pyenv.records import Package, normal
from .loading import Loader
from .names import is_bundled

_USUAL_NAMES = ("_C", "_C_stable", "_ext")


def is_main(path: str, package: Package, loader: Loader) -> bool:
    if package.is_torch:
        return loader.is_loaded_by_importing_torch(path)
    return _is_named_as_main(path, package) or _is_imported_at_once(path, package, loader)


def _is_named_as_main(path: str, package: Package) -> bool:
    stem = os.path.basename(path).partition(".")[0]
    if stem in _USUAL_NAMES:
        return top_package(path, package.site) == Path(path).parent
    return normal(stem.removeprefix("lib").lstrip("_")) == normal(package.name)


def _is_imported_at_once(path: str, package: Package, loader: Loader) -> bool:
    """Whether an import of the package, or of a top-level name of its, loads this file."""
    if not loader.is_python_module(path):
        return False
    top = top_package(path, package.site)
    is_alone = all(file == path or is_bundled(file) for file in package.files)
    return not top or is_alone or is_imported_with(Path(path), top)

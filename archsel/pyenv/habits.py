"""What a package's Python files do to help its compiled files load. They are read, and never run."""

from __future__ import annotations

import glob
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from .records import Package, listed_files

_LOADS = re.compile(rb"CDLL|LoadLibrary|load_library|dlopen")
_NAMES_NVIDIAS_WHEELS = re.compile(rb"""["'/]nvidia["'/]|["']nvidia\.|(?:import|from) [\w, ]*\bnvidia\b""")
_ASKS_NVIDIAS_FINDER = re.compile(rb"load_nvidia_dynamic_lib")
_SHARES_SYMBOLS = re.compile(rb"RTLD_GLOBAL")
_IMPORTS_TORCH = re.compile(rb"(?m)^[ \t]*(?:import|from) torch\b")


class Habits(NamedTuple):
    loads_libraries: bool = False  # by their path
    loads_nvidias: bool = False  # from NVIDIA's wheels
    shares_symbols: bool = False  # of what it loads, with all that comes later
    imports_torch: bool = False
    may_do_without: bool = False  # it asks what torch has, before it loads a library


def habits_of(package: Package) -> Habits:
    found = Habits()
    for source in _sources(package):
        loads = bool(_LOADS.search(source))
        loads_nvidias = (loads and _NAMES_NVIDIAS_WHEELS.search(source)) or _ASKS_NVIDIAS_FINDER.search(source)
        found = Habits(
            found.loads_libraries or loads,
            found.loads_nvidias or bool(loads_nvidias),
            found.shares_symbols or bool(_SHARES_SYMBOLS.search(source)),
            found.imports_torch or bool(_IMPORTS_TORCH.search(source)),
            found.may_do_without or (loads and b"hasattr(torch" in source),
        )
    return found


def top_package(file: str, site: Path | None) -> Path | None:
    """The outermost folder of Python code around a file."""
    if site and site in Path(file).parents[1:]:
        return site / Path(file).relative_to(site).parts[0]
    folders = [folder for folder in Path(file).parents if os.path.isfile(folder / "__init__.py")]
    return folders[-1] if folders else None


def _sources(package: Package) -> Iterator[bytes]:
    """Yield what its record lists, and what lies around its compiled files, as in an editable install."""
    tops = {top for file in package.files if (top := top_package(file, package.site))}
    if package.editable_folder:  # scikit-build-core installs only the compiled files
        project = Path(package.editable_folder)
        tops |= {twin for top in tops for twin in (project / top.name, *project.glob(f"*/{glob.escape(top.name)}"))}
    around = (file for top in tops for file in top.rglob("*.py"))
    listed = (file for file in listed_files(package) if file.suffix in (".py", ".pth"))
    for file in {*listed, *around}:
        with suppress(OSError):
            yield file.read_bytes() if file.is_file() else b""

"""Finds a Python environment, and what it imports from. None of its packages is imported."""

from __future__ import annotations

import os
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..diagnostics import ArchselError
from ..process.children import is_program, run

_MARK = "archsel-answer:"
# It uses only what every Python has loaded by now, so no file in the working folder can stand in for a module.
_QUESTION = f"""import os, site, sys
standard = os.path.dirname(os.__file__)
is_base = sys.prefix == sys.base_prefix
print("\\n{_MARK}", ascii(dict(
    python=sys.executable, prefix=sys.prefix, base=sys.base_prefix, version="%d.%d" % sys.version_info[:2],
    path=[entry for entry in sys.path if entry and entry != standard], user=site.USER_SITE,
    is_managed=is_base and os.path.exists(os.path.join(standard, "EXTERNALLY-MANAGED")))))"""
_STANDARD = r"lib-dynload|DLLs|python[0-9t]+\.zip"
_HELP = "name a venv, a conda prefix, a site-packages folder or a Python"


class Environment(NamedTuple):
    path: Path  # its prefix, if it has one
    sites: list[Path]  # the folders and eggs that it imports from, in order
    python: Path | None = None
    version: str | None = None
    ahead: Sequence[Path] = ()  # the sites that PYTHONPATH names, which no installer writes to
    user_site: Path | None = None
    is_managed: bool = False  # marked EXTERNALLY-MANAGED
    was_asked: bool = False

    def has(self, name: str) -> bool:
        return any((site / name).is_dir() for site in self.sites)

    @property
    def is_uvs(self) -> bool:
        settings = self.python and self.python.parent.parent / "pyvenv.cfg"
        return bool(settings and settings.is_file() and re.search(rb"(?m)^uv *=", settings.read_bytes()))


def own_package_folders() -> list[str]:
    return [folder for folder in filter(os.path.isdir, sys.path) if _is_site(Path(folder))]


def active_sites() -> list[Path]:
    """Of an activated venv or conda environment. No Python is started."""
    prefix = _active_prefix()
    return sites_in(Path(prefix)) if prefix else []


def _active_prefix() -> str | None:
    return os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")


def find(given: str | None) -> Environment:
    """By default the active one, which need not be archsel's own."""
    name = (_active_prefix() or shutil.which("python") or shutil.which("python3")) if given is None else given
    if not name:
        raise ArchselError("no-environment", "no environment was named, and none is active", _HELP)
    path = Path(os.path.abspath(os.path.expanduser(name)))
    if not path.exists():
        if not (on_path := shutil.which(name)):
            raise ArchselError("missing-file", f"{path} does not exist", _HELP)
        path = Path(on_path).absolute()
    found = _of_folder(path, is_active=given is None) if path.is_dir() else _of_python(path)
    if not found:
        raise ArchselError("no-environment", f"{path} is no Python environment", _HELP)
    return found


def find_for_project(given: str | None) -> Environment:
    """As `find`, but with none active the .venv of this folder or one above it comes first, as it does for uv."""
    conda = os.environ.get("CONDA_PREFIX")
    is_condas_base = conda and os.path.isdir(os.path.join(conda, "condabin"))  # which a shell activates unasked
    if given is None and not os.environ.get("VIRTUAL_ENV") and (not conda or is_condas_base):
        names = [*filter(None, [os.environ.get("UV_PROJECT_ENVIRONMENT")]), ".venv"]
        places = (folder / name for folder in (Path.cwd(), *Path.cwd().parents) for name in names)
        if prefix := next((place for place in places if os.path.isfile(place / "pyvenv.cfg")), None):
            return _of_folder(prefix, is_active=True) or find(str(prefix))
    return find(given)


def find_if_there(given: str | None) -> Environment | None:
    """As `find`, but None where that would refuse."""
    try:
        return find(given)
    except ArchselError:
        return None


def _of_folder(folder: Path, is_active: bool) -> Environment | None:
    sites = sites_in(folder)
    if not sites and not (folder / "conda-meta").is_dir():
        return _of_site(folder)
    python = _python_in(folder) or folder / "bin" / "python"
    answer = _ask(python)
    if answer and os.path.realpath(answer["prefix"]) == os.path.realpath(folder):
        return _answered(folder, python, answer)
    # An active environment is this machine's, so PYTHONPATH and the user's site still come first.
    asked = _path(answer) if answer and is_active else []
    first = [path for path in asked if not path.is_relative_to(answer["base"])]
    return _read(folder, [*first, *sites], python)


def _of_site(folder: Path) -> Environment | None:
    if not _is_site(folder, "*.*-info"):
        return None
    owners = (parent for parent in folder.parents[:3] if folder in sites_in(parent))
    owner = next((parent for parent in owners if _is_prefix(parent) or _python_in(parent)), None)
    return _read(folder, [folder], owner and (_python_in(owner) or owner / "bin" / "python"))


def _of_python(python: Path) -> Environment | None:
    if not is_program(str(python)) or not re.match("python|pypy", python.name.lower()):
        return None
    if prefix := next(filter(_is_prefix, python.parents[:2]), None):
        return _of_folder(prefix, is_active=False)
    if not (answer := _ask(python)):
        raise ArchselError("no-environment", f"{python} is no working Python", _HELP)
    return _answered(Path(answer["prefix"]), Path(answer["python"]), answer)  # it may have been a shim


def _ask(python: Path) -> dict[str, Any]:
    """Empty if it cannot run here. Its start-up hooks may print too."""
    import ast

    output = run([str(python), "-B", "-c", _QUESTION]).output
    answer = re.search(rf"(?m)^{_MARK} (\{{.*\}})", output)
    return ast.literal_eval(answer[1]) if answer else {}


def _path(answer: dict[str, Any]) -> list[Path]:
    entries = (entry for entry in answer["path"] if entry not in (answer["prefix"], answer["base"]))
    return [Path(entry).absolute() for entry in entries if not re.fullmatch(_STANDARD, os.path.basename(entry))]


def _answered(prefix: Path, python: Path, answer: dict[str, Any]) -> Environment:
    named = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    paths = (Path(os.path.abspath(name)) for name in named)
    ahead = [path for path in paths if path not in sites_in(prefix)]
    user_site = Path(answer["user"]) if answer["user"] else None
    sites = _distinct(_path(answer))
    return Environment(prefix, sites, python, answer["version"], ahead, user_site, answer["is_managed"], True)


def _read(path: Path, sites: list[Path], python: Path | None) -> Environment:
    """From the files alone."""
    hooks = (hook for site in sites for hook in sorted(site.glob("*.pth")) if hook.is_file())
    added = [hook.parent / line for hook in hooks for line in named_in(hook)]
    versions = (re.fullmatch(r"python(3\.[0-9]+)t?", site.parent.name) for site in sites)
    is_managed = any((site.parent / "EXTERNALLY-MANAGED").exists() for site in sites)
    version = next((match[1] for match in versions if match), None)
    return Environment(path, _distinct([*sites, *added]), python, version, is_managed=is_managed)


def named_in(hook: Path) -> list[str]:
    """The paths in a .pth file."""
    lines = map(str.strip, os.fsdecode(hook.read_bytes()).splitlines())
    return [line for line in lines if line and not line.startswith(("#", "import ", "import\t"))]


def sites_in(prefix: Path) -> list[Path]:
    found = [*prefix.glob("lib*/python*/*-packages"), prefix / "Lib" / "site-packages"]
    return _distinct(sorted(found, key=lambda site: (site.parent.is_symlink(), site)))  # conda links python3.1 to 3.11


def _is_site(folder: Path, records: str = "*.dist-info") -> bool:
    return folder.name.endswith("-packages") or any(folder.glob(records))


def _is_prefix(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").is_file() or (folder / "conda-meta").is_dir()


def _python_in(prefix: Path) -> Path | None:
    options = (prefix / name for name in ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe"))
    return next(filter(os.path.lexists, options), None)


def _distinct(paths: Iterable[Path]) -> list[Path]:
    """lib64 is often a link to lib."""
    first: dict[str, Path] = {}
    for path in filter(os.path.exists, paths):
        first.setdefault(os.path.realpath(path), Path(os.path.normpath(path)))
    return list(first.values())

"""Finds a Python environment, without importing anything from it."""

from __future__ import annotations

import json
import os
import re
import shutil
import sys
from pathlib import Path
from typing import NamedTuple

from ..diagnostics import ArchselError
from .process import is_program, run

# -S keeps the environment's .pth files from running.
_WHERE = (
    "import json, site, sys; print(json.dumps([sys.executable, site.getusersitepackages()] + site.getsitepackages()))"
)


class Environment(NamedTuple):
    path: Path
    sites: list[Path]
    python: Path | None = None

    @property
    def version(self) -> str | None:
        found = (re.search(r"python(3\.[0-9]+)", str(site)) for site in self.sites)
        return next((match[1] for match in found if match), None)

    @property
    def pip_install(self) -> list[str]:
        """The start of a command that installs into this environment."""
        if not self.python:
            return ["pip", "install", "--upgrade", "--target", str(self.path)]
        if "uv" in _venv_settings(self.path) and not any((site / "pip").is_dir() for site in self.sites):
            return ["uv", "pip", "install", "--python", str(self.python)]
        on_path = shutil.which("pip")
        is_active = on_path and Path(on_path).parent == self.python.parent
        return ["pip", "install"] if is_active else [str(self.python), "-m", "pip", "install"]


def own_package_folders() -> list[str]:
    folders = filter(os.path.isdir, sys.path)
    return [f for f in folders if f.endswith("-packages") or any(name.endswith(".dist-info") for name in os.listdir(f))]


def active_sites() -> list[Path]:
    """Of an activated venv or conda environment. No Python is started."""
    prefix = _active_prefix()
    return _sites_in(Path(prefix)) if prefix else []


def _active_prefix() -> str | None:
    return os.environ.get("VIRTUAL_ENV") or os.environ.get("CONDA_PREFIX")


def _sites_in(prefix: Path) -> list[Path]:
    return _distinct([*sorted(prefix.glob("lib*/python*/*-packages")), prefix / "Lib" / "site-packages"])


def find(given: str | None) -> Environment:
    """By default the active one, which need not be archsel's own."""
    name = (_active_prefix() or shutil.which("python") or shutil.which("python3")) if given is None else given
    help = "name a venv, a conda prefix, a site-packages folder or a Python"
    if not name:
        raise ArchselError("no-environment", "no environment was named, and none is active", help)
    path = Path(os.path.abspath(os.path.expanduser(name)))
    if not path.exists() and not (name := shutil.which(name)):
        raise ArchselError("missing-file", f"{path} does not exist", help)
    found = _of_folder(path) if path.is_dir() else _of_python(path if path.exists() else Path(name))
    if not found:
        raise ArchselError("no-environment", f"{path} is no Python environment", help)
    return found


def _of_folder(folder: Path) -> Environment | None:
    sites = _sites_in(folder)
    if not sites and not (folder / "conda-meta").is_dir():
        if not folder.name.endswith("-packages") and not any(folder.glob("*.*-info")):
            return None
        owner = next(filter(_is_prefix, folder.parents[:3]), None)
        return Environment(folder, [folder], owner and _python_in(owner))
    settings = _venv_settings(folder)
    if settings.get("include-system-site-packages") == "true":
        bases = filter(is_program, (os.path.join(settings.get("home", ""), name) for name in ("python3", "python.exe")))
        sites += next((_asked(Path(base))[1] for base in bases), [])
    return Environment(folder, _distinct(sites), _python_in(folder))


def _of_python(python: Path) -> Environment | None:
    if not is_program(str(python)) or not re.match("python|pypy", python.name.lower()):
        return None
    if in_prefix := _prefix_of(python):
        return in_prefix
    real, sites = _asked(python)  # it may be a shim
    return _prefix_of(real) or Environment(real, _distinct(sites), real)


def _prefix_of(python: Path) -> Environment | None:
    return next(map(_of_folder, filter(_is_prefix, python.parents[:2])), None)


def _is_prefix(folder: Path) -> bool:
    return (folder / "pyvenv.cfg").is_file() or (folder / "conda-meta").is_dir()


def _asked(python: Path) -> tuple[Path, list[Path]]:
    outcome = run([str(python), "-I", "-S", "-c", _WHERE])
    try:
        executable, *sites = json.loads(outcome.output.splitlines()[-1])
        return Path(executable), list(map(Path, sites))
    except (ValueError, IndexError, TypeError):
        raise ArchselError(
            "no-environment", f"{python} is no working Python: it {outcome.complaint or 'said nothing'}"
        ) from None


def _python_in(prefix: Path) -> Path | None:
    options = (prefix / name for name in ("bin/python", "bin/python3", "Scripts/python.exe", "python.exe"))
    return next(filter(os.path.lexists, options), prefix / "bin" / "python")


def _venv_settings(folder: Path) -> dict[str, str]:
    file = folder / "pyvenv.cfg"
    text = file.read_text("utf-8", errors="replace") if file.is_file() else ""
    return dict(re.findall(r"^([\w-]+) *= *(.*?)\s*$", text, re.M))


def _distinct(folders: list[Path]) -> list[Path]:
    """lib64 is often a link to lib."""
    return list({folder.resolve(): folder for folder in reversed(folders) if folder.is_dir()}.values())[::-1]

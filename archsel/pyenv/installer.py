"""The commands that install into an environment."""

from __future__ import annotations

import os
import re
import shutil
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from . import uv_project
from .python import Environment

_LONGEST_LINE = 4096
_OWN_BDIST_WHEEL = (70, 1)  # from which setuptools needs no `wheel`


class Installer(NamedTuple):
    install: list[str]  # the start of a command
    first: list[list[str]]  # what must run before it

    def commands(self, *arguments: str) -> list[list[str]]:
        return [*self.first, [*self.install, *arguments]]


def installer(environment: Environment) -> Installer | None:
    """None where nothing can, or may, install: `refusal` says why."""
    python = environment.python
    if not python or environment.is_managed:
        return None
    if any(python.parent.glob("python*._pth")):  # an embedded Python, which must not see the user's site
        return Installer([str(python), "-s", "-m", "pip", "install"], [])
    if environment.has("pip") and not (shutil.which("uv") and uv_project.owner_of(environment.path)):
        return Installer(["pip", "install"] if _owns_plain_pip(python) else [str(python), "-m", "pip", "install"], [])
    if shutil.which("uv") or environment.is_uvs:
        return Installer(["uv", "pip", "install", "--python", str(python)], [])
    return Installer([str(python), "-m", "pip", "install"], [[str(python), "-m", "ensurepip"]])


def _owns_plain_pip(python: Path) -> bool:
    """Whether the pip on PATH starts this Python. In a copied venv, the one beside it starts the original's."""
    if not (pip := shutil.which("pip")):
        return False
    with suppress(OSError), open(pip, "rb") as script:
        started = Path(os.fsdecode(script.readline(_LONGEST_LINE).strip().removeprefix(b"#!")))
        return started.parent == python.parent and started.samefile(python)
    return False


def refusal(environment: Environment) -> str:
    if environment.is_managed:
        return "this Python is marked EXTERNALLY-MANAGED, so do that in a venv"
    return "this folder belongs to no Python that archsel can find, so it has no command for that"


def lacking_build_tools(environment: Environment) -> list[str]:
    """What setuptools needs to build a wheel without isolation."""
    records = (path.name for site in environment.sites for path in site.glob("setuptools-*-info"))
    version = tuple(map(int, re.findall("[0-9]+", next(records, ""))[:2]))
    if not environment.has("setuptools"):
        return ["setuptools"]
    return ["wheel"] if () < version < _OWN_BDIST_WHEEL and not environment.has("wheel") else []

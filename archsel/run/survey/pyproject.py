"""What a Python project's own TOML files say."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Any

from ...standin.files import read_text


def read(path: str) -> dict[str, Any]:
    """Empty if the file is missing or faulty; the installer will say so."""
    if not (text := read_text(path)):
        return {}
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except (ValueError, RecursionError):
        return {}


def value(table: object, *keys: str) -> Any:
    """What lies under these keys; None if they lead nowhere."""
    for key in keys:
        table = table.get(key) if isinstance(table, dict) else None
    return table


def build_requirements(folder: str) -> list[object]:
    requires = value(read(f"{folder}/pyproject.toml"), "build-system", "requires")
    return requires if isinstance(requires, list) else []


def name_of(folder: str) -> str:
    """The name of the project here, as it is declared or was last built; empty if neither tells."""
    built = (info.stem for info in Path(folder).glob("*.egg-info"))
    name = str(value(read(f"{folder}/pyproject.toml"), "project", "name") or next(built, ""))
    return name if re.fullmatch(r"\w[\w.-]*", name) else ""

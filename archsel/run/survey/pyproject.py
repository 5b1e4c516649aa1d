"""What a Python project's own TOML files say."""

from __future__ import annotations

import re
from pathlib import Path

from ...pyenv.toml import read, value


def build_requirements(folder: str) -> list[object]:
    requires = value(read(f"{folder}/pyproject.toml"), "build-system", "requires")
    return requires if isinstance(requires, list) else []


def name_of(folder: str) -> str:
    """The name of the project here, as it is declared or was last built; empty if neither tells."""
    built = (info.stem for info in Path(folder).glob("*.egg-info"))
    name = str(value(read(f"{folder}/pyproject.toml"), "project", "name") or next(built, ""))
    return name if re.fullmatch(r"\w[\w.-]*", name) else ""

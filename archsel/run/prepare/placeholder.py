"""Spares uv the download of a torch for a build that will be lent one, by an empty wheel in its place."""

from __future__ import annotations

import os
import re
import zipfile
from pathlib import Path

from ...pyenv import torch
from ...standin.files import read_text
from ..survey import installs, pins, pyproject
from ..survey.command import Step, Tool
from ..survey.project import Survey

_CONSTRAINTS = "UV_BUILD_CONSTRAINT"  # `uv sync`, `add` and `run` heed no such setting


def for_uv(survey: Survey, scratch: Path) -> dict[str, str]:
    """Return the variable that gives the wheel to builds alone, if every project in sight takes that version."""
    steps = [step for step in survey.steps if step.tool == Tool.UV and installs.verb(step)]
    own = os.environ.get(_CONSTRAINTS, "")
    if len(steps) != 1 or " " in str(scratch) or any("torch" in read_text(file) for file in own.split()):
        return {}
    declared = [each for folder in survey.built_folders for each in pins.on_torch(pyproject.build_requirements(folder))]
    version = _lent_version(steps[0]) if declared else ""
    if not version or not all(pins.admits(requirement, version) for requirement in declared):
        return {}
    constraints = scratch / "build-constraints.txt"
    constraints.write_text(f"torch @ {_empty_wheel(version, scratch).as_uri()}\n", "utf-8")
    return {_CONSTRAINTS: f"{own} {constraints}".lstrip()}


def _lent_version(step: Step) -> str:
    """Empty if it is not known yet."""
    if pin := pins.arriving(step):
        version = pin.requirements[0].partition("==")[2]
    else:
        own = torch.in_environment(installs.environment_name(step))
        version = own.version if own else ""
    return version if re.fullmatch(r"[0-9][\w.+]*", version) else ""


def _empty_wheel(version: str, folder: Path) -> Path:
    path, info = folder / f"torch-{version}-py3-none-any.whl", f"torch-{version}.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")
    return path

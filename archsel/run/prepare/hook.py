"""Installs the Python hook, and writes what it must know of this run."""

from __future__ import annotations

import json
from pathlib import Path

from ...host.files import write_if_changed
from ...standin import python
from ..request import Request

_SOURCE = Path(python.__file__).parent
_SETTING = "hook.setting"  # in the folder of records; standin/python/hooks/run.py reads it


def install(folder: Path) -> None:
    for file in [_SOURCE / "sitecustomize.py", *_SOURCE.glob("hooks/*.py")]:
        write_if_changed(folder / file.relative_to(_SOURCE), file.read_text("utf-8"))


def write_setting(records_folder: str, scratch: Path, pip_cache: Path, request: Request) -> None:
    setting = {"scratch": str(scratch), "pip_cache": str(pip_cache), "fresh": request.fresh}
    Path(records_folder, _SETTING).write_text(json.dumps(setting), "ascii")

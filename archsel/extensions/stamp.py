"""Tells whether a built file is still what its command would make."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path


class Stamp:
    """Records a command, and the state of each file that it read."""

    def __init__(self, path: Path, command: object) -> None:
        self._path, self._command = path, ascii(command)

    def holds(self) -> bool:
        try:
            command, states = json.loads(self._path.read_bytes())
        except (OSError, ValueError):
            return False
        if command != self._command:
            return False
        return all(_state(name) == state for name, state in states.items())

    def clear(self) -> None:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._path.unlink(missing_ok=True)

    def write(self, files: Iterable[str]) -> None:
        self._path.write_text(json.dumps([self._command, {name: _state(name) for name in files}]))


def _state(name: str) -> list[int] | None:
    try:
        status = os.stat(name)
    except OSError:
        return None
    return [status.st_mtime_ns, status.st_size]


def prerequisites(rule: Path) -> list[str]:
    """The files in a make rule, as compilers write it for -MD."""
    text = re.split(r":(?=\s)", os.fsdecode(rule.read_bytes()), maxsplit=1)[-1] if rule.exists() else ""
    words = re.findall(r"(?:\\ |[^\s\\]|\\(?=\S))+", text)
    return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in words]

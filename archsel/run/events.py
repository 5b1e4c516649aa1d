"""What the Pythons under a command told of themselves, through the hook."""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from ..process.children import is_program


class Events:
    def __init__(self, records_folder: str) -> None:
        self._all: list[dict[str, Any]] = []
        for file in sorted(Path(records_folder).glob("*.event"), key=lambda file: file.stat().st_mtime_ns):
            for line in file.read_bytes().splitlines():
                with suppress(ValueError):  # a full disk cut it short
                    self._all.append(json.loads(line))

    @property
    def pythons_with_pip(self) -> list[str]:
        """Those that are still there."""
        return list(filter(is_program, dict.fromkeys(event["python"] for event in self._of("pip"))))

    def _of(self, name: str) -> list[dict[str, Any]]:
        return [event for event in self._all if event["event"] == name]

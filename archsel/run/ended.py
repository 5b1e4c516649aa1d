"""What is known of a build once it is over. archsel does not read its output."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..cuda import coverage
from ..cuda.targets import Toolkit
from ..plan.plan import Plan
from ..selection.toolchain import Toolchain
from .request import Request
from .setting import Record, Setting


class Ended(NamedTuple):
    request: Request
    toolchain: Toolchain
    setting: Setting
    folder: str  # where it started
    variables: Mapping[str, str]
    started: float  # by the clock of files
    calls: Sequence[Record | None]  # None is one of the host compiler

    @property
    def plan(self) -> Plan:
        return self.toolchain.plan

    @property
    def records(self) -> list[Record]:
        return [call for call in self.calls if call]

    @property
    def toolkit(self) -> Toolkit:
        assert self.plan.toolkit
        return self.plan.toolkit

    @property
    def capabilities(self) -> list[int]:
        """Those that the plan serves."""
        return [number for number in self.setting.wanted.own if coverage.chosen(self.plan.targets, number)]

    @property
    def compiles(self) -> list[Record]:
        return [record for record in self.records if record.compiles]

    @property
    def named_folders(self) -> list[str]:
        """Those that the command names, also within a line for a shell; else the one where it started."""
        command = self.request.command[1:]
        words = [*command, *(part.strip("\"';&()") for word in command for part in word.split())]
        names = (word.removeprefix("--directory=").removeprefix("-C").removeprefix("-B") for word in words)
        paths = (os.path.normpath(os.path.join(self.folder, name)) for name in names if name)
        return list(dict.fromkeys(filter(os.path.isdir, paths))) or [self.folder]

    def shown(self, path: str) -> str:
        """As the user would write it."""
        return os.path.relpath(path, self.folder) if path.startswith(os.path.join(self.folder, "")) else path

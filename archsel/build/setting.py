"""What `archsel run` tells its stand-in, and what the stand-in reports back."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..cuda.targets import Arch, Target, Toolkit
from ..plan.retarget import Wanted

FILE = "archsel.json"  # at the root of a stand-in's tree
SETTING_VARIABLE = "ARCHSEL_RUN_SETTING"  # the current run's file, which beats that of a stand-in that a build cached
LOGS_VARIABLE = "ARCHSEL_RUN_LOGS"  # one for each run that is under way
INSIDE_VARIABLE = "ARCHSEL_RUN_INSIDE"  # set for the real nvcc, in case it is a wrapper that comes back through PATH


class Setting(NamedTuple):
    toolkit: Toolkit  # its nvcc is the one to call, which may be a wrapper
    program: str  # the nvcc behind any wrapper
    wanted: Wanted
    header: str  # to include in every compile

    def text(self) -> str:
        release, archs, nvcc = self.toolkit
        own = [[capability, list(targets)] for capability, targets in self.wanted.own.items()]
        return json.dumps([release, sorted(archs), nvcc, self.program, own, self.wanted.has_ptx, self.header])

    @classmethod
    def load(cls, path: str) -> Setting:
        with open(path, "rb") as file:
            release, archs, nvcc, program, own, has_ptx, header = json.load(file)
        toolkit = Toolkit((release[0], release[1]), frozenset(Arch(*arch) for arch in archs), nvcc)
        wanted = Wanted({capability: list(map(_target, targets)) for capability, targets in own}, has_ptx)
        return cls(toolkit, program, wanted, header)


class Record(NamedTuple):
    """One call that made device code."""

    compiles: bool  # else it only links
    before: list[Target]
    after: list[Target]
    folder: str
    output: str
    complaint: str  # what nvcc said, if it failed
    command: list[str]  # if it failed

    def log(self) -> None:
        for path in filter(None, os.environ.get(LOGS_VARIABLE, "").split(os.pathsep)):
            try:
                log = os.open(path, os.O_WRONLY | os.O_APPEND)
            except OSError:  # the run is over, and this is a process that outlived it
                continue
            os.write(log, json.dumps(self).encode() + b"\n")  # one write, so parallel calls never mix
            os.close(log)


def records(path: str) -> Iterator[Record]:
    with open(path, "rb") as log:
        for line in log:
            if line.endswith(b"\n"):
                compiles, before, after, *rest = json.loads(line)
                yield Record(compiles, list(map(_target, before)), list(map(_target, after)), *rest)


def _target(fields: list[Any]) -> Target:
    return Target(fields[0], Arch(*fields[1]), Arch(*fields[2]))

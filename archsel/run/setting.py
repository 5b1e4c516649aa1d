"""What `archsel run` tells its stand-ins, and what they record."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ..cuda.targets import Arch, Pair, Target, Toolkit
from ..plan.retarget import Wanted

PROTOCOL = 2
FILE = "archsel-setting.json"  # at the root of a stand-in's tree
SETTING_VARIABLE = "ARCHSEL_RUN"  # the current run's file, which beats that of a stand-in that a build cached
LOGS_VARIABLE = "ARCHSEL_RUN_RECORDS"  # one for each run that is under way
INSIDE_VARIABLE = "ARCHSEL_RUN_INSIDE"  # set for the real nvcc, in case it is a wrapper that comes back through PATH
ROOT_VARIABLE = "ARCHSEL_RUN_ROOT"  # where the library of --intercept sends other toolkits' paths
CCBIN = "ccbin/g++"  # in a stand-in's tree, the stand-in for the setting's ccbin
HEADERS = os.path.join(os.path.dirname(__file__), "headers")


class Setting(NamedTuple):
    toolkit: Toolkit  # its nvcc is the one to call, which may be a wrapper
    program: str  # the nvcc behind any wrapper
    wanted: Wanted
    header: str  # to include in every compile
    ccbin: str = ""  # the host compiler, where nvcc refuses its default
    variables: Mapping[str, str] = {}  # for the real nvcc
    repairs: bool = False
    intercept: bool = False
    stamp: str = ""  # of archsel's version and headers, for ccache

    def text(self) -> str:
        facts = self._asdict()
        toolkit, wanted = facts.pop("toolkit"), facts.pop("wanted")
        facts |= {"release": toolkit.release, "archs": sorted(toolkit.archs), "nvcc": toolkit.nvcc}
        facts |= {"own": list(wanted.own.items()), "has_ptx": wanted.has_ptx}
        return json.dumps({"protocol": PROTOCOL, **facts})

    @classmethod
    def load(cls, path: str) -> Setting | None:
        """None for a later protocol's."""
        with open(path, "rb") as file:
            facts = json.load(file)
        if facts["protocol"] != PROTOCOL:
            return None
        archs = frozenset(Arch(*arch) for arch in facts["archs"])
        own = {capability: _targets(targets) for capability, targets in facts["own"]}
        facts["toolkit"] = Toolkit(tuple(facts["release"]), archs, facts["nvcc"])
        facts["wanted"] = Wanted(own, facts["has_ptx"])
        return cls(**{key: facts[key] for key in cls._fields if key in facts})


def in_force(own_file: str) -> tuple[Setting, bool]:
    """For a stand-in; and whether a run is under way."""
    own, current_file = Setting.load(own_file), os.environ.get(SETTING_VARIABLE, "")
    if not own:
        sys.exit(f"archsel: {own_file} was written by a later archsel. Upgrade, or configure the build anew")
    current = Setting.load(current_file) if os.path.isfile(current_file) else None
    if not current:
        return own, False
    # The toolkit stays this stand-in's own: the build that cached its path has that toolkit's headers and libraries.
    return current._replace(toolkit=own.toolkit, program=own.program, ccbin=own.ccbin, variables=own.variables), True


class Record(NamedTuple):
    """One call of nvcc that made device code, or any compiler's call that failed or that there is more to say of."""

    nvcc: str  # of the toolkit that it used
    release: Pair
    folder: str
    output: str
    compiles: bool  # device code, that is
    before: Sequence[Target]
    after: Sequence[Target]
    status: int = 0
    complaint: str = ""  # what the compiler said, if it failed
    words: Sequence[str] = ()  # its arguments, if it failed
    is_nvcc: bool = True
    is_probe: bool = False
    source: str = ""
    repairs: Sequence[Sequence[str]] = ()  # each one's trouble and advice
    foreign: Sequence[str] = ()  # other toolkits that it names
    torch: str = ""  # the folder of the one whose headers it uses

    @property
    def name(self) -> str:
        return "a probe" if self.is_probe else os.path.basename(self.source or self.output) or "a link"

    def log(self) -> None:
        line = json.dumps({"protocol": PROTOCOL, **self._asdict()}).encode() + b"\n"
        for path in filter(None, os.environ.get(LOGS_VARIABLE, "").split(os.pathsep)):
            try:
                log = os.open(path, os.O_WRONLY | os.O_APPEND)
            except OSError:  # the run is over, and this is a process that outlived it
                continue
            os.write(log, line)  # one write, so parallel calls never mix
            os.close(log)


def calls(path: str) -> Iterator[Record | None]:
    """In order. None is the start of a call of the host compiler, which writes an empty line."""
    with open(path, "rb") as log:
        for facts in (json.loads(line.strip() or "null") for line in log if line.endswith(b"\n")):
            if not facts:
                yield None
            elif facts["protocol"] == PROTOCOL:
                facts |= {"before": _targets(facts["before"]), "after": _targets(facts["after"])}
                facts["release"] = tuple(facts["release"])
                yield Record(**{key: facts[key] for key in Record._fields if key in facts})


def _targets(rows: list[Any]) -> list[Target]:
    return [Target(is_ptx, Arch(*arch), Arch(*virtual)) for is_ptx, arch, virtual in rows]

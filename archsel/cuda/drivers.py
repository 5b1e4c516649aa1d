"""Which toolkits' code a driver loads."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..diagnostics import ArchselError, quoted
from . import catalog
from .targets import Pair, version_text

_FIRST_FOR_ALL_OF_11 = "450.80.02"


class Driver(NamedTuple):
    cuda: Pair  # the newest CUDA that it supports
    version: str = ""

    def loads(self, is_ptx: bool, toolkit: Pair) -> bool:
        if self.cuda >= toolkit:
            return True
        numbers = _numbers(self.version)
        early_450 = len(numbers) > 1 and numbers[0] == 450 and numbers < _numbers(_FIRST_FOR_ALL_OF_11)
        return self.cuda >= _floor(is_ptx, toolkit) and not early_450

    def __str__(self) -> str:
        cuda = f"CUDA {version_text(self.cuda)}"
        return f"driver {self.version} (for {cuda})" if self.version else f"a driver for {cuda}"


def _numbers(version: str) -> tuple[int, ...]:
    return tuple(map(int, re.findall("[0-9]+", version)))


def _floor(is_ptx: bool, toolkit: Pair) -> Pair:
    """PTX needs its toolkit's own driver. From CUDA 11, machine code needs only its major's first."""
    return toolkit if is_ptx or toolkit < (11, 0) else (toolkit[0], 0)


def lowest(is_ptx: bool, toolkit: Pair) -> str:
    floor = _floor(is_ptx, toolkit)
    if floor == (11, 0) and toolkit > floor:
        return _FIRST_FOR_ALL_OF_11
    return str(catalog.RELEASES[floor].driver) if floor in catalog.RELEASES else f"for CUDA {version_text(floor)}"


def parse_driver(value: object) -> Driver:
    """A driver's version, such as 580 or 535.104.05, or the CUDA version that nvidia-smi prints beside it."""
    text = str(value).strip().lower().removeprefix("r")
    if re.fullmatch(r"[3-9][0-9]{2}(\.[0-9]{1,4}){0,3}", text):
        releases = [version for version, release in catalog.RELEASES.items() if release.driver <= int(text[:3])]
        return Driver(max(releases, default=(7, 5)), text)
    if cuda := re.fullmatch(r"(?:cuda ?)?([89]|1[0-9])\.([0-9]{1,2})", text):
        return Driver((int(cuda[1]), int(cuda[2])))
    message = f"{quoted(str(value))} is not a driver version"
    raise ArchselError(
        "bad-argument", message, "write it as in 580 or 535.104.05, or give its CUDA version, as in 13.0"
    )


def toolkit_of_ptx(isa: Pair) -> Pair:
    """The first CUDA whose driver reads this PTX ISA version."""
    later = (isa[0] + 4, isa[1])  # past the catalog; the rule since CUDA 13
    return min((version for version, release in catalog.RELEASES.items() if release.ptx_isa >= isa), default=later)

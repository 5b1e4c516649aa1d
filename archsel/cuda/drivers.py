"""Drivers: how they are numbered, which code they load, and which GPUs they know."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..diagnostics import ArchselError
from ..text import quoted
from . import catalog
from .targets import Arch, Pair, version_text

Numbers = tuple[int, ...]

_FIRST_FOR_ALL_OF_11: Numbers = (450, 80, 2)
_FIRST_FOR_ZSTD: Numbers = (550, 54, 14)
# Windows has the same branches, but later first drivers for all of CUDA 11 and 12. Linux has none in these ranges.
_WINDOWS_BEFORE_11, _WINDOWS_BEFORE_12 = ((451,), (452, 39)), ((526,), (527, 41))
# A Jetson goes by its Jetson Linux release (36.4), or from JetPack 6 by a branch that no desktop has (540.4).
_JETSON: dict[Numbers, Pair] = {
    (32,): (10, 0),
    (32, 4): (10, 2),
    (34,): (11, 4),
    (36,): (12, 2),
    (36, 4): (12, 6),
    (38,): (13, 0),
    (39,): (13, 2),
    (540,): (12, 2),
    (540, 4): (12, 6),
}
_CUDA_VERSION = r"(?:for )?(?:cuda ?)?(?:version:? ?)?(?P<major>[89]|1[0-9])\.(?P<minor>[0-9]{1,2})(?:\.[0-9]{1,3})?"


class Need(NamedTuple):
    """The oldest driver that will do: that of a CUDA release, or one within its branch."""

    cuda: Pair
    exactly: Numbers = ()

    def text(self, capability: int) -> str:
        """As `parse_driver` reads it. Desktop numbers mean nothing on a Jetson."""
        if capability in catalog.TEGRA or self.cuda not in catalog.RELEASES:
            return f"for CUDA {version_text(self.cuda)}"
        if self.exactly:
            return "{}.{}.{:02}".format(*self.exactly)
        return str(catalog.RELEASES[self.cuda].driver)


class Driver(NamedTuple):
    cuda: Pair  # the newest CUDA that it supports
    version: str = ""

    def meets(self, need: Need) -> bool:
        if self.cuda != need.cuda or not need.exactly:
            return self.cuda >= need.cuda
        numbers = _numbers(self.version)
        if _within(numbers, _WINDOWS_BEFORE_11):
            return False
        return len(numbers) < 2 or numbers >= need.exactly[: len(numbers)]

    @property
    def branch(self) -> Pair:
        """The CUDA that came with the kernel's driver. NVIDIA's compatibility package raises `cuda` beyond it."""
        return _cuda_of(_numbers(self.version)) if self.version else self.cuda

    def __str__(self) -> str:
        cuda = f"CUDA {version_text(self.cuda)}"
        return f"driver {self.version} (for {cuda})" if self.version else f"a driver for {cuda}"


def for_code(is_ptx: bool, toolkit: Pair, zstd: bool = False) -> Need:
    """PTX needs its toolkit's own driver. From CUDA 11, machine code needs only its major's first."""
    if is_ptx or toolkit < (11, 0):
        need = Need(toolkit)
    elif toolkit[0] == 11 and toolkit > (11, 0):
        need = Need((11, 0), _FIRST_FOR_ALL_OF_11)
    else:
        need = Need((toolkit[0], 0))
    return max(need, Need((12, 4), _FIRST_FOR_ZSTD)) if zstd else need


def for_gpu(capability: int) -> Need:
    """The driver that came with the first toolkit to build for it. Where that is unknown, any will do."""
    releases = catalog.releases_building(Arch(capability))
    return Need(releases[0] if releases and releases[0] > catalog.OLDEST else (0, 0))


def last_for_gpu(capability: int) -> Pair | None:
    """The CUDA of the last branch that supports it, if that is known."""
    return next((last for below, last in catalog.LAST_DRIVERS.items() if capability < below), None)


def range_text(need: Need, capability: int) -> str:
    """Such as "driver 525 or newer", or "driver 525 to 580" for a GPU that later ones dropped."""
    last, first = last_for_gpu(capability), need.text(capability)
    if capability in catalog.TEGRA:
        return f"a JetPack with CUDA {version_text(need.cuda)} or newer"
    if not last:
        return f"driver {first} or newer"
    return f"driver {first}" if need.cuda == last else f"driver {first} to {Need(last).text(capability)}"


def toolkit_of_ptx(isa: Pair) -> Pair:
    """The first CUDA whose driver reads this PTX ISA version."""
    later = (isa[0] + 4, isa[1])  # past the catalog; the rule since CUDA 13
    return min((version for version, release in catalog.RELEASES.items() if release.ptx_isa >= isa), default=later)


def parse_driver(value: object) -> Driver:
    """A version from Linux, Windows or a Jetson, or the CUDA version that nvidia-smi prints beside it."""
    text = re.sub(r"^(nvidia-?)?(driver)?[ -]*(version)?[: ]*[rv]?|\.$", "", str(value).strip().lower())
    if windows := re.fullmatch(r"[23][0-9]\.[0-9]{1,2}\.1(?P<high>[3-9])\.(?P<low>[0-9]{1,4})", text):
        digits = windows["high"] + windows["low"].zfill(4)  # the device manager shows 572.16 as 32.0.15.7216
        text = f"{digits[:3]}.{digits[3:]}"
    if re.fullmatch(r"[3-9][0-9]{2}(\.[0-9]{1,4}){0,3}|3[245689](\.[0-9]){1,2}", text):
        return Driver(_cuda_of(_numbers(text)), text)
    if cuda := re.fullmatch(_CUDA_VERSION, text):
        return Driver((int(cuda["major"]), int(cuda["minor"])))
    help = "write it as in 580 or 535.104.05, or give its CUDA version, as in 13.0"
    raise ArchselError("bad-argument", f"{quoted(str(value))} is not a driver version", help)


def _numbers(version: str) -> Numbers:
    return tuple(map(int, re.findall("[0-9]+", version)))


def _within(numbers: Numbers, bounds: tuple[Numbers, Numbers]) -> bool:
    return len(numbers) > 1 and bounds[0] <= numbers < bounds[1]


def _cuda_of(numbers: Numbers) -> Pair:
    if numbers[0] < 100 or numbers[0] == 540:
        return _JETSON[max(first for first in _JETSON if first <= numbers)]
    if _within(numbers, _WINDOWS_BEFORE_12):
        return (11, 8)
    releases = (version for version, release in catalog.RELEASES.items() if release.driver <= numbers[0])
    return max(releases, default=(7, 5))

"""Facts about PyTorch: the list that its parser takes, and its official builds."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from . import catalog, coverage
from .coverage import Verdict
from .drivers import Need, for_code
from .machines import Machine
from .targets import Arch, Pair, machine_code, version_text

Release = tuple[int, int, int]

_EVER, _STILL = (2, 0), (99, 0)
# For each target, the first and last release whose list takes it.
_TAKEN = {
    **dict.fromkeys(map(Arch, (35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 89, 90)), (_EVER, _STILL)),
    **{
        Arch(number, suffix): releases
        for number, releases in {
            100: ((2, 7), _STILL),
            101: ((2, 7), (2, 8)),
            103: ((2, 8), _STILL),
            107: ((2, 14), _STILL),
            110: ((2, 9), _STILL),
            120: ((2, 7), _STILL),
            121: ((2, 8), _STILL),
        }.items()
        for suffix in ("", "a")
    },
    Arch(90, "a"): (_EVER, _STILL),
    Arch(100): ((2, 6), _STILL),
}
# What every release from 2.9 on takes.
ACCEPTED = frozenset(arch for arch, (first, last) in _TAKEN.items() if first <= (2, 9) and last == _STILL)

# The last of each minor version, from 2.0 on.
RELEASES = tuple((2, minor, patch) for minor, patch in enumerate((1, 2, 2, 1, 1, 1, 0, 1, 0, 1, 0, 0, 1, 0, 1, 0, 0)))
# From this torch on, this release of its companion and all later ones load beside it.
_FREE_FROM = {"torchvision": ((2, 14, 1), (0, 29, 1)), "torchaudio": ((2, 11, 0), (2, 11, 0))}
COMPANIONS = tuple(_FREE_FROM)
AUDIO_FOR_ANY_MINOR = (2, 11, 1)  # an earlier torchaudio refuses a torch for another minor version of CUDA
_ENDED_BEFORE = (13, 0)
LINUX, ARM, WINDOWS = "Linux x86_64", "Linux aarch64", "Windows"


class Build(NamedTuple):
    """A run of releases on PyTorch's own index that have the same targets."""

    cuda: Pair
    first: Release
    last: Release
    platforms: tuple[str, ...]
    targets: tuple[int, ...]

    @property
    def name(self) -> str:
        return "cu{}{}".format(*self.cuda)

    @property
    def last_torch(self) -> str:
        """Empty while it is still made."""
        return version_text(self.last[:2]) if self.cuda < _ENDED_BEFORE else ""

    @property
    def need(self) -> Need:
        return for_code(False, self.cuda)

    def has(self, release: Release) -> bool:
        """For a release that is newer than the table, a guess."""
        return self.first <= min(release, RELEASES[-1]) <= self.last

    def serves(self, machine: Machine, platform: str | None = None) -> bool:
        """Unless `platform` tells, the GPU is taken to have its usual processor, under Linux."""
        if (platform or (ARM if _comes_with_arm(machine) else LINUX)) not in self.platforms:
            return False
        return has_code_for(self.targets, self.cuda, machine)


_X86 = (LINUX, WINDOWS)
_TO_HOPPER = (50, 60, 70, 75, 80, 86, 90)
_FROM_TURING = (75, 80, 86, 90, 100, 120)
_ON_ARM = (80, 90, 100, 120)
_WITH_THOR = (80, 90, 100, 110, 120)
BUILDS = (
    Build((11, 8), (2, 0, 0), (2, 7, 1), _X86, (37, *_TO_HOPPER)),
    Build((12, 1), (2, 1, 0), (2, 5, 1), _X86, _TO_HOPPER),
    Build((12, 4), (2, 4, 0), (2, 6, 0), _X86, _TO_HOPPER),
    Build((12, 6), (2, 6, 0), (2, 14, 1), _X86, _TO_HOPPER),
    Build((12, 6), (2, 9, 0), (2, 14, 1), (ARM,), (80, 90)),
    Build((12, 8), (2, 7, 0), (2, 7, 1), _X86, _FROM_TURING),
    Build((12, 8), (2, 8, 0), (2, 10, 0), _X86, (70, *_FROM_TURING)),
    Build((12, 8), (2, 11, 0), (2, 11, 0), _X86, _FROM_TURING),
    Build((12, 8), (2, 9, 0), (2, 11, 0), (ARM,), _ON_ARM),
    Build((12, 9), (2, 8, 0), (2, 8, 0), _X86, (70, *_FROM_TURING)),
    Build((12, 9), (2, 9, 0), (2, 9, 0), (WINDOWS,), _FROM_TURING),
    Build((12, 9), (2, 9, 0), (2, 11, 0), (LINUX,), _FROM_TURING),
    Build((12, 9), (2, 12, 1), (2, 13, 0), (LINUX,), _FROM_TURING),
    Build((12, 9), (2, 8, 0), (2, 11, 0), (ARM,), _ON_ARM),
    Build((12, 9), (2, 12, 1), (2, 13, 0), (ARM,), _ON_ARM),
    Build((13, 0), (2, 9, 0), (2, 14, 1), _X86, _FROM_TURING),
    Build((13, 0), (2, 9, 0), (2, 14, 1), (ARM,), _WITH_THOR),
    Build((13, 2), (2, 12, 0), (2, 16, 0), _X86, _FROM_TURING),
    Build((13, 2), (2, 12, 0), (2, 16, 0), (ARM,), _WITH_THOR),
    Build((13, 4), (2, 15, 0), (2, 16, 0), _X86, _FROM_TURING),
    Build((13, 4), (2, 15, 0), (2, 16, 0), (ARM,), _WITH_THOR),
)
# From each of these releases on, PyPI's torch for Linux has this CUDA.
_ON_PYPI = {(2, 1): (12, 1), (2, 5): (12, 4), (2, 7): (12, 6), (2, 8): (12, 8), (2, 11): (13, 0), (2, 15): (13, 2)}
# From each of these releases on, its wheels are for these Pythons.
_PYTHONS = {
    (2, 0): ((3, 8), (3, 11)),
    (2, 2): ((3, 8), (3, 12)),
    (2, 5): ((3, 9), (3, 13)),
    (2, 9): ((3, 10), (3, 14)),
    (2, 15): ((3, 11), (3, 15)),
}
# By the start of their build strings.
CONDA_BUILDS = {"cuda129": ((*_TO_HOPPER, 100, 120), (12, 9)), "cuda130": ((*_FROM_TURING, 110), (13, 0))}


def takes(release: Release, arch: Arch) -> bool:
    return arch in _TAKEN and _TAKEN[arch][0] <= release[:2] <= _TAKEN[arch][1]


def cuda_on_pypi(release: Pair) -> Pair | None:
    """None for a release before 2.1."""
    return next((cuda for first, cuda in reversed(_ON_PYPI.items()) if release >= first), None)


def pythons_of(release: Release) -> tuple[Pair, Pair]:
    """The oldest and the newest Python that it has wheels for."""
    return _PYTHONS[max((first for first in _PYTHONS if first <= release[:2]), default=_EVER)]


def takers(arch: Arch) -> str:
    """The releases whose list takes it; empty for none."""
    if arch not in _TAKEN:
        return ""
    first, last = _TAKEN[arch]
    return f"PyTorch {version_text(first)} and {'later' if last == _STILL else version_text(last)}"


def has_code_for(numbers: Iterable[int], cuda: Pair, machine: Machine) -> bool:
    targets = (machine_code(Arch(number)) for number in numbers)
    return coverage.verdict_of(targets, cuda, Machine(machine.gpu, machine.driver, machine.seen)) == Verdict.NATIVE


def builds_for(machines: Collection[Machine]) -> list[Build]:
    """Under each name that serves every machine, its newest run of releases that does."""
    newest = [{build.name: build for build in BUILDS if build.serves(machine)} for machine in machines]
    shared = [name for name in newest[0] if all(name in each for each in newest)]
    return [min(each[name] for each in newest) for name in shared]


def nearest(
    machines: Collection[Machine], platform: str | None, release: Release, cuda: Pair | None, python: Pair | None
) -> tuple[Release, Build] | None:
    """What serves every machine and moves least from this torch, so that its extensions keep working."""

    def distance(offer: tuple[Release, Build]) -> tuple[object, ...]:
        other, build = offer
        changes_major = cuda is not None and build.cuda[0] != cuda[0]
        steps = abs(100 * (other[0] - release[0]) + other[1] - release[1])
        return other != release, other < release, steps, changes_major, build.cuda < (12, 0)

    def is_enough(other: Release, cuda: Pair) -> bool:
        alike = [build for build in BUILDS if build.cuda == cuda and build.has(other)]
        return all(any(build.serves(machine, platform) for build in alike) for machine in machines)

    def has_wheels(other: Release) -> bool:
        oldest, newest = pythons_of(other)
        return not python or other == release or oldest <= python <= newest

    releases = list(filter(has_wheels, (release, *RELEASES)))
    offers = ((other, build) for build in BUILDS for other in releases if build.has(other))
    return next((offer for offer in sorted(offers, key=distance) if is_enough(offer[0], offer[1].cuda)), None)


def parse_release(version: str) -> Release:
    """A nightly or NVIDIA's own counts as the release that it led to."""
    major, minor, patch, *_ = map(int, [*re.findall("[0-9]{1,4}", version)[:3], 0, 0, 0])
    return major, minor, patch


def release_text(release: Release) -> str:
    return ".".join(map(str, release))


def companion(name: str, torch: Release, installed: Release) -> Release:
    """The torchvision or torchaudio that loads beside this torch."""
    since, first_free = _FREE_FROM[name]
    if torch >= since:
        return max(installed, first_free)
    patch = torch[2] + (torch[:2] == (2, 0))
    if name == "torchvision":
        return 0, torch[1] + (15 if torch[0] > 1 else 1), patch
    return torch[0] if torch[0] > 1 else 0, torch[1], patch


def takes_cuda(name: str, release: Release, built_with: Pair, torchs: Pair) -> bool:
    """Whether this package, built with one CUDA, can be imported beside a torch for another."""
    if name == "torchaudio" and release < AUDIO_FOR_ANY_MINOR:
        return built_with == torchs
    return name not in COMPANIONS or built_with[0] == torchs[0]


def _comes_with_arm(machine: Machine) -> bool:
    return machine.capability in {*catalog.TEGRA, 121} or bool(re.search("G[HB][23]00", machine.gpu.name.upper()))

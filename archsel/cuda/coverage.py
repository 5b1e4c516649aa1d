"""The one rule for which image a machine runs."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from enum import IntEnum
from functools import cache
from typing import NamedTuple

from ..diagnostics import one_of
from . import catalog, drivers
from .drivers import Need
from .machines import Machine
from .targets import Pair, Target, dotted, version_text

ORIN = 87

_ORIN_JOINS = (13, 2)  # the other 8.x GPUs
_SPECIFICITY = {"": 0, "f": 1, "a": 2}


class Verdict(IntEnum):
    """From worst to best."""

    NONE, PARTIAL, JIT, NATIVE = range(4)

    @classmethod
    def level(cls, word: object, lowest: Verdict) -> Verdict:
        """The least verdict that a user lets pass."""
        return cls[one_of(word, (str(verdict) for verdict in cls if verdict >= lowest), "level").upper()]

    def __str__(self) -> str:
        return self.name.lower()

    def __format__(self, spec: str) -> str:
        return format(str(self), spec)


class Image(NamedTuple):
    target: Target
    toolkit: Pair | None  # what built it; None when unknown, and then no driver is too old
    zstd: bool = False

    @property
    def need(self) -> Need:
        return drivers.for_code(self.target.is_ptx, self.toolkit or (0, 0), self.zstd)


class Assessment(NamedTuple):
    verdict: Verdict
    target: Target | None = None
    gist: str = ""  # why not, in words that other GPUs may share
    need: Need | None = None  # of the image that runs, or that would run on a newer driver
    beyond_ptx: int | None = None  # the capability, where older code is there and none of it is PTX that reaches it

    @property
    def reason(self) -> str:
        return f"{self.gist}, and no PTX reaches {dotted(self.beyond_ptx)}" if self.beyond_ptx else self.gist


def same_gpu(one: int, other: int) -> bool:
    return one == other or (one in catalog.THOR and other in catalog.THOR)


def runs_on(target: Target, capability: int) -> bool:
    number, suffix = target.arch
    if same_gpu(number, capability):
        return True
    if number > capability or suffix == "a":
        return False
    if target.is_ptx and not suffix:
        return True
    return number // 10 == capability // 10 and number not in catalog.APART and capability not in catalog.APART


def chosen(targets: Iterable[Target], capability: int) -> Target | None:
    """The driver's pick: machine code before PTX, then the highest number, then the most specific."""

    def rank(target: Target) -> tuple[bool, int, int, Target]:
        number, suffix = target.arch
        return not target.is_ptx, capability if same_gpu(number, capability) else number, _SPECIFICITY[suffix], target

    return max((target for target in targets if runs_on(target, capability)), key=rank, default=None)


@cache
def _reach(target: Target) -> frozenset[int]:
    return frozenset(number for number in catalog.CAPABILITIES if runs_on(target, number))


def served(targets: Iterable[Target]) -> set[int]:
    """The known capabilities that run one of these."""
    return set[int]().union(*map(_reach, targets))


def served_natively(targets: Iterable[Target]) -> set[int]:
    return served(target for target in targets if not target.is_ptx)


def losses(before: Collection[Target], after: Collection[Target]) -> tuple[list[int], list[int]]:
    """The capabilities that no longer run, and those that fall to JIT."""
    lost = served(before) - served(after)
    return sorted(lost), sorted(served_natively(before) - served_natively(after) - lost)


def asked_for(target: Target) -> list[int]:
    """The capabilities that a target names: for `f`, each member of its family."""
    number, suffix = target.arch
    if suffix != "f":
        return [number]
    return [number, *(member for member in sorted(_reach(target)) if not same_gpu(member, number))]


def images(targets: Iterable[Target], toolkit: Pair | None) -> list[Image]:
    return [Image(target, toolkit) for target in targets]


def assess(candidates: Collection[Image], machine: Machine) -> Assessment:
    """Every verdict comes from here."""
    if obstacle := unusable(machine):
        return Assessment(Verdict.NONE, gist=obstacle)
    fitting = [image for image in candidates if runs_on(image.target, machine.capability)]
    allowed = [image for image in fitting if not _ban(image, machine)]
    loadable = {image.target: image.need for image in allowed if _loads(image.need, machine)}
    target = chosen(loadable, machine.capability)
    is_native = target and not target.is_ptx
    if machine.capability == ORIN and not is_native and (found := _on_orin(candidates, machine)):
        return found
    if target:
        return Assessment(Verdict.JIT if target.is_ptx else Verdict.NATIVE, target, need=loadable[target])
    if allowed:
        nearest = min(allowed, key=lambda image: (image.need, image.target))
        return Assessment(Verdict.NONE, gist=_too_new(nearest, machine), need=nearest.need)
    if fitting:
        banned = min(fitting, key=lambda image: image.target)
        return Assessment(Verdict.NONE, gist=f"{_ban(banned, machine)} is set, which rules out {banned.target}")
    return _no_fit([image.target for image in candidates], machine.capability)


def _on_orin(candidates: Collection[Image], machine: Machine) -> Assessment | None:
    machine_code = (image for image in candidates if not image.target.is_ptx)
    new = (image for image in machine_code if image.toolkit and image.toolkit >= _ORIN_JOINS)
    loadable = (image for image in new if _loads(Need(_ORIN_JOINS), machine) and not _ban(image, machine))
    image = max((image for image in loadable if image.target.arch.number in (80, 86)), default=None)
    gist = "by PyTorch's table, an Orin runs this from CUDA 13.2; NVIDIA does not say so"
    return Assessment(Verdict.NATIVE, image.target, gist, Need(_ORIN_JOINS)) if image else None


def verdict_of(targets: Iterable[Target], toolkit: Pair, machine: Machine) -> Verdict:
    """For a build that does not exist yet."""
    return assess(images(targets, toolkit), machine).verdict


def unusable(machine: Machine) -> str:
    """Why no CUDA code at all runs on this machine, if that is so."""
    driver, capability = machine.driver, machine.capability
    if machine.fault:
        return f"the driver cannot start: {machine.fault}"
    if machine.bans_machine_code and machine.bans_ptx:
        return f"{machine.bans_machine_code} and {machine.bans_ptx} are both set, which rules out every image"
    if not driver or machine.seen:
        return ""
    if (last := drivers.last_for_gpu(capability)) and driver.branch > last:
        return f"{driver} has dropped this GPU, whose last is driver {Need(last).text(capability)}"
    if driver.branch < (first := drivers.for_gpu(capability)).cuda:
        return f"{driver} predates this GPU, which needs {drivers.range_text(first, capability)}"
    return ""


def obtainable(need: Need, capability: int) -> bool:
    """Whether some driver that supports this GPU meets the need."""
    last = drivers.last_for_gpu(capability)
    return not last or need.cuda <= last


def _loads(need: Need, machine: Machine) -> bool:
    return machine.driver.meets(need) if machine.driver else obtainable(need, machine.capability)


def _ban(image: Image, machine: Machine) -> str:
    return machine.bans_ptx if image.target.is_ptx else machine.bans_machine_code


def _too_new(image: Image, machine: Machine) -> str:
    plain = image._replace(zstd=False)
    if image.need > plain.need or not image.toolkit:
        origin = "compressed with zstd"
    else:
        origin = f"from CUDA {version_text(image.toolkit)}"
    needs = f"{image.target} {origin} needs driver {image.need.text(machine.capability)}"
    if not obtainable(image.need, machine.capability):
        return f"{needs}, which has dropped this GPU"
    return f"{needs}, and this is {machine.driver}"


def _no_fit(targets: list[Target], capability: int) -> Assessment:
    if not targets:
        return Assessment(Verdict.NONE, gist="it holds only link-time IR, which no driver loads")
    below = [target for target in targets if target.arch.number < capability]
    if not below:
        return Assessment(Verdict.NONE, gist="every target is for a newer GPU")
    nearest = max(below, key=lambda target: (target.arch, target))
    number, suffix = nearest.arch
    if suffix:
        why = f"{nearest} runs only on {dotted(number)}{' and its family' if suffix == 'f' else ''}"
    elif number // 10 == capability // 10:
        apart = capability if capability in catalog.APART else number
        who = "Tegra" if apart in catalog.TEGRA else dotted(apart)
        why = f"{nearest} is not promised to run here, since {who} has machine code of its own"
    else:
        why = f"{nearest} runs only on {number // 10}.x"
    return Assessment(Verdict.NONE, gist=why, beyond_ptx=capability)

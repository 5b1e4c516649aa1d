"""Facts about toolkits and GPU generations. The tests hold them to real compilers."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import cache
from typing import NamedTuple

from .targets import Arch, Pair, Target, Toolkit, dotted, version_text


class Release(NamedTuple):
    driver: int  # the Linux driver branch that came with it
    ptx_isa: Pair
    cub: int | None = None  # CUB_VERSION. None is unknown; 0 is no CUB
    gcc: int | None = None  # the newest major that it accepts. None is unknown
    clang: int | None = None
    adds: str = ""
    drops: str = ""


RELEASES: dict[Pair, Release] = {
    (8, 0): Release(367, (5, 0), 0, adds="20 21 30 32 35 37 50 52 53 60 61 62"),
    (9, 0): Release(384, (6, 0), 0, adds="70", drops="20 21"),
    (9, 1): Release(390, (6, 1), 0, adds="72"),
    (9, 2): Release(396, (6, 2), 0),
    (10, 0): Release(410, (6, 3), 0, adds="75"),
    (10, 1): Release(418, (6, 4), 0),
    (10, 2): Release(440, (6, 5), 0),
    (11, 0): Release(450, (7, 0), 100909, 9, adds="80", drops="30 32"),
    (11, 1): Release(455, (7, 1), 100910, 10, 10, adds="86"),
    (11, 2): Release(460, (7, 2), 101000, 10, 11),
    (11, 3): Release(465, (7, 3), 101100, 10, 11),
    (11, 4): Release(470, (7, 4), 101201, 11, 12, adds="87"),
    (11, 5): Release(495, (7, 5), 101301, 11, 12),
    (11, 6): Release(510, (7, 6), 101500, 11, 13),
    (11, 7): Release(515, (7, 7), None, 11, 13),
    (11, 8): Release(520, (7, 8), 101501, 11, 14, adds="89 90"),
    (12, 0): Release(525, (8, 0), 200001, 12, 14, adds="90a", drops="35 37"),
    (12, 1): Release(530, (8, 1), 200001, 12, 15),
    (12, 2): Release(535, (8, 2), 200200, 12, 16),
    (12, 3): Release(545, (8, 3), 200200, 12, 16),
    (12, 4): Release(550, (8, 4), 200302, 13, 17),
    (12, 5): Release(555, (8, 5), 200400, 13, 17),
    (12, 6): Release(560, (8, 5), 200500, 13, 18),
    (12, 8): Release(570, (8, 7), 200700, 14, 19, adds="100 100a 101 101a 120 120a"),
    (12, 9): Release(575, (8, 8), 200802, 14, 19, adds="100f 101f 103 103a 103f 120f 121 121a 121f"),
    (13, 0): Release(
        580, (9, 0), 300001, 15, 20, adds="88 110 110a 110f", drops="50 52 53 60 61 62 70 72 101 101a 101f"
    ),
    (13, 1): Release(590, (9, 1), 300104, 15, 21),
    (13, 2): Release(595, (9, 2), 300200, 15, 21),
    (13, 3): Release(610, (9, 3), 300304, 15, 21),
    (13, 4): Release(615, (9, 4), 300403, 16, 22, adds="107 107a 107f"),
    (13, 5): Release(620, (9, 5), 300500, 16, 22),
}
OLDEST, NEWEST = min(RELEASES), max(RELEASES)
EARLIER_GCC_LIMITS = {"11.4.0": 10}  # patch releases that accept less than their row says
# Below each capability, the CUDA of the last driver branch: 390 for Fermi, 470 for Kepler, and 580 up to Volta.
LAST_DRIVERS: dict[int, Pair] = {30: (9, 1), 50: (11, 4), 75: (13, 0)}

GENERATIONS: dict[str, tuple[int, ...]] = {
    "Fermi": (20, 21),
    "Kepler": (35,),
    "Kepler+Tegra": (32,),
    "Kepler+Tesla": (37,),
    "Maxwell": (50, 52),
    "Maxwell+Tegra": (53,),
    "Pascal": (60, 61),
    "Pascal+Tegra": (62,),
    "Volta": (70,),
    "Volta+Tegra": (72,),
    "Turing": (75,),
    "Ampere": (80, 86),
    "Ampere+Tegra": (87,),
    "Ada": (89,),
    "Hopper": (90,),
    "Blackwell": (100, 103, 120, 121),
    "Blackwell+Tegra": (110,),
    "Rubin": (107,),
}
CAFFE2_GENERATIONS = GENERATIONS | {"Kepler": (30, 35), "Maxwell": (50,)}
ALIASES = {
    "Lovelace": "Ada",
    "AdaLovelace": "Ada",
    "Xavier": "Volta+Tegra",
    "Orin": "Ampere+Tegra",
    "Thor": "Blackwell+Tegra",
}
COMMON = (35, 50, 60, 61, 70, 75, 80, 86, 89, 90, 100, 120)
THOR = (101, 110)  # one GPU: 10.1 up to CUDA 12.9, 11.0 from 13.0
TEGRA = frozenset({32, 53, 62, 72, 87, *THOR})
# These share machine code with no other capability. NVIDIA's promise leaves out Tegra, and nvlink 13.0 keeps 8.8 apart.
APART = TEGRA | {88}
FEATURES = {"fp16": 53, "fp16-atomics": 70, "bf16": 80, "tf32": 80, "fp8": 89}
_FAMILY_FROM_OTHER_MAJOR = (13, 1)


def _toolkits() -> dict[Pair, Toolkit]:
    toolkits = {}
    archs: frozenset[Arch] = frozenset()
    for version, release in RELEASES.items():
        archs = archs.union(map(Arch.of, release.adds.split())).difference(map(Arch.of, release.drops.split()))
        toolkits[version] = Toolkit(version, archs)
    return toolkits


TOOLKITS = _toolkits()
ARCHS = frozenset[Arch]().union(*(toolkit.archs for toolkit in TOOLKITS.values()))
CAPABILITIES = sorted({arch.number for arch in ARCHS} - {THOR[0]})


def label(arch: Arch) -> str:
    """Such as "6.1 (Pascal)"."""
    if arch.number in THOR:
        return f"{arch.dotted} (Thor)"
    tables = (*GENERATIONS.items(), *CAFFE2_GENERATIONS.items())
    name = next((name for name, members in tables if arch.number in members), None)
    return f"{arch.dotted} ({name})" if name else arch.dotted


def renumbered(arch: Arch, toolkit: Toolkit | None) -> Arch:
    """Thor under the number that the toolkit knows it by; anything else as it is."""
    if toolkit and arch.number in THOR and Arch(arch.number) not in toolkit.archs:
        return next((Arch(number, arch.suffix) for number in THOR if Arch(number) in toolkit.archs), arch)
    return arch


def renumbered_target(target: Target, toolkit: Toolkit | None) -> Target:
    return Target(target.is_ptx, renumbered(target.arch, toolkit), renumbered(target.virtual, toolkit))


def builds(toolkit: Toolkit | None, target: Target) -> bool:
    """With no toolkit to ask, anything is taken to build."""
    if not toolkit:
        return True
    (number, suffix), base = target.arch, target.virtual.number
    crosses_majors = suffix == "f" and base // 10 != number // 10
    if base > number or (crosses_majors and toolkit.release < _FAMILY_FROM_OTHER_MAJOR):
        return False
    return target.arch in toolkit.archs and target.virtual in toolkit.archs


@cache
def releases_building(arch: Arch) -> tuple[Pair, ...]:
    return tuple(version for version, kit in TOOLKITS.items() if renumbered(arch, kit) in kit.archs)


def release_range(releases: Sequence[Pair]) -> str:
    first, last = version_text(releases[0]), version_text(releases[-1])
    if releases[-1] == NEWEST:
        return f"CUDA {first} or newer"
    return f"CUDA {first}" if first == last else f"CUDA {first} to {last}"


def capability_list(capabilities: Iterable[int]) -> str:
    return ", ".join(map(dotted, capabilities))

"""Fetches toolkits and host compilers into the store."""

from __future__ import annotations

import os
import platform
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..cuda.libraries import LIBRARIES, NCCLS_RUNTIME
from ..cuda.targets import Pair, version_text
from ..diagnostics import ArchselError
from ..host.folders import data
from ..text import counted, listed
from . import channel, layout, store
from .channel import Package
from .store import Install

_NVIDIA_LICENCE = "NVIDIA's licence applies: https://docs.nvidia.com/cuda/eula/"
_SMALL_EXTRAS = ("cuda-driver-dev", "cuda-nvml-dev", "cuda-profiler-api")  # the stubs and headers that builds expect
# A program must not get these from a toolkit.
_OF_THE_SYSTEM = r"libgcc|libstdcxx|libgomp|libzlib|_openmp_mutex|_libgcc_mutex"
# conda keeps headers and libraries under targets/, and only links to them in its own lib. cuDNN and NCCL are not there.
_IN_A_TOOLKIT = r"""targets/[^/]+/ ( (?:include|lib)/.+ )
    | ( (?:bin|nvvm)/.+ | (?:include/|lib/lib) (?:cudnn|nccl) .* )"""
_GLIBC = "<2.41"  # which is too new for CUDA 12


class Voice(NamedTuple):
    say: Callable[[str], None]
    show: Callable[[str], None]  # progress, which is gone afterwards


class _Order(NamedTuple):
    title: str
    folder: Path
    required: list[str]
    optional: list[str]
    is_toolkit: bool


def toolkit(
    releases: Sequence[Pair], named: Iterable[str], if_offered: Iterable[str], voice: Voice, hinted: Iterable[str] = ()
) -> Install:
    """The first of these releases that the channel has with the `named` libraries; if any, with the `hinted` too."""
    required, optional, wanted = (_packages(names) for names in (named, if_offered, hinted))
    orders = [_toolkit_order(release, [*required, *wanted], optional) for release in releases] if wanted else []
    orders += [_toolkit_order(release, required, [*wanted, *optional]) for release in releases]
    return _ensure(orders, f" with {listed(required, len(required))}" if required else "", voice)


def _packages(libraries: Iterable[str]) -> list[str]:
    return [LIBRARIES[name].package for name in sorted(libraries)]


def _toolkit_order(release: Pair, required: Sequence[str], optional: Sequence[str]) -> _Order:
    version = version_text(release)
    return _Order(
        f"CUDA {version}",
        data() / store.TOOLKITS / version,
        ["cuda-nvcc-impl", f"cuda-version={version}", *required],
        [*_SMALL_EXTRAS, *optional],
        is_toolkit=True,
    )


def compiler(majors: Sequence[int], voice: Voice) -> Install:
    """The first of these versions of g++ that the channel has, with the headers of a glibc that every nvcc takes."""
    subdir = {"x86_64": "linux-64"}.get(platform.machine(), f"linux-{platform.machine()}")
    orders = [
        _Order(
            f"g++ {major}",
            data() / store.COMPILERS / str(major),
            [f"gxx_impl_{subdir}={major}", f"sysroot_{subdir}{_GLIBC}"],
            [],
            is_toolkit=False,
        )
        for major in majors
    ]
    return _ensure(orders, "", voice)


def _ensure(orders: Sequence[_Order], detail: str, voice: Voice) -> Install:
    if sys.platform != "linux":
        raise ArchselError("bad-argument", "archsel fetches toolkits only on Linux", "use WSL, or NVIDIA's installer")
    if install := _present(orders):  # without the lock, since the store may be shared and read-only
        return install
    with store.locked(voice.say):
        if install := _present(orders):
            return install
        present = [store.load(order.folder) for order in orders]
        voice.show(f"asking {channel.name()}")
        specs = [
            {"required": [*order.required, *_pins(install)], "optional": order.optional}
            for order, install in zip(orders, present, strict=True)
        ]
        if not (solution := channel.solve(specs)):
            titles = listed(dict.fromkeys(order.title for order in orders), 3)
            raise ArchselError(
                "no-toolkit",
                f"{channel.name()} cannot supply {titles}{detail}",
                f"name another version, or another mirror in {channel.VARIABLE}",
            )
        index, packages = solution
        return _install(orders[index], present[index] or Install(orders[index].folder, {}, {}, []), packages, voice)


def _present(orders: Sequence[_Order]) -> Install | None:
    for order in orders:
        install = store.load(order.folder)
        if install and _meets(install, order):
            return install
    return None


def _meets(install: Install, order: _Order) -> bool:
    has_required = all(re.split("[=<]", spec)[0] in install.packages for spec in order.required)
    return has_required and set(order.optional) <= set(install.asked) and not install.damage()


def _pins(install: Install | None) -> list[str]:
    """What is installed stays as it is, since programs may be linked to it."""
    return [f"{name} =={facts['version']}" for name, facts in install.packages.items()] if install else []


def _install(order: _Order, before: Install, solved: Sequence[Package], voice: Voice) -> Install:
    whole = before.packages.keys() - before.damage().keys()
    needed = _without_the_systems(solved) if order.is_toolkit else solved
    missing = [package for package in needed if package.name not in whole]
    if missing:
        size = f"{sum(package.size for package in missing) / 1e6:,.1f} MB in {counted(len(missing), 'package')}"
        what = f"what {order.title} lacks" if before.packages else order.title
        voice.say(f"archsel: fetching {what} from {channel.name()}: {size}, into {order.folder}")
        if order.is_toolkit:
            voice.say(f"archsel: {_NVIDIA_LICENCE}")
    with store.drafted(order.folder) as (draft, scratch):
        channel.download(missing, scratch, voice.show)
        added: dict[str, dict[str, Any]] = {
            package.name: {
                "version": package.version,
                "build": package.build,
                "files": _move(scratch / package.name, draft, order.is_toolkit),
            }
            for package in missing
        }
        own = _sizes(draft, layout.finish(draft) if order.is_toolkit else [])
        asked = sorted({*before.asked, *order.required, *order.optional})
        packages = before.packages | added
        for package in packages.values():  # two packages may hold the same file
            package["files"] = _sizes(draft, package["files"])
        Install(draft, packages, own, asked).save()
    voice.show("")
    return Install(order.folder, packages, own, asked)


def _without_the_systems(solved: Sequence[Package]) -> list[Package]:
    """The channel compiles NCCL itself, so that alone needs the channel's libstdc++."""
    kept = ["libstdcxx"] if any(package.name == "nccl" for package in solved) else []
    return [package for package in solved if package.name in kept or not re.match(_OF_THE_SYSTEM, package.name)]


def _move(package: Path, draft: Path, is_toolkit: bool) -> list[str]:
    moved = []
    for path in list(package.rglob("*")):
        name = str(path.relative_to(package))
        place = _in_toolkit(name) if is_toolkit else None if name.startswith("info/") else name
        if place and (path.is_symlink() or not path.is_dir()):
            (draft / place).parent.mkdir(parents=True, exist_ok=True)
            os.replace(path, draft / place)
            moved.append(place)
    return moved


def _in_toolkit(name: str) -> str | None:
    """A package's file as it lies in a toolkit; None if it has no place there."""
    if name.startswith("lib/libstdc++.so"):
        return f"lib/{NCCLS_RUNTIME}/{os.path.basename(name)}"
    match = re.fullmatch(_IN_A_TOOLKIT, name, re.VERBOSE)
    if not match or name == f"bin/{layout.PROFILE}":
        return None
    return match[1] or match[2]


def _sizes(folder: Path, files: Iterable[str]) -> dict[str, int]:
    return {file: size for file in files if (size := store.size_of(f"{folder}/{file}")) is not None}

"""Whether a module would load. It is read from the files, and nothing is loaded."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import chain, filterfalse

from ..binary.dynamic import dynamic_of, is_torchs, symbols_of
from ..cuda.libraries import SHARED
from ..host import loader
from ..pyenv.python import Environment
from ..pyenv.records import Package, normal
from ..pyenv.torch import Torch
from . import faults
from .faults import Fault
from .names import is_nvidias

_OF_THE_DRIVER = ("libcuda.so", "libnvidia-", "libnvcuvid", "libnvoptix")
_OF_CUDA = tuple(f"lib{name}" for name in SHARED)
_LOADED_FOR_ALL = "libtorch_global_deps.so"  # `import torch` gives its libraries' symbols to every module


class Loader:
    """The dynamic loader, as it would work in one environment."""

    def __init__(self, environment: Environment, packages: Sequence[Package], torch: Torch | None) -> None:
        self._environment, self.packages, self._torch = environment, packages, torch
        self._dynamic, self._symbols, self._needs = cache(dynamic_of), cache(symbols_of), cache(self._search)

    def links_torch(self, path: str) -> bool:
        dynamic = self._dynamic(path)
        return bool(dynamic and any(map(is_torchs, dynamic.needed)))

    def fault(self, path: str, package: Package, has_gpu_code: bool) -> Fault | None:
        """What is wrong with torch's own libraries is torch's fault alone."""
        loaded = self._closure([path])
        answerable = self._closure([path], without_torch=not package.is_torch)
        if name := next(filter(is_of_cuda_or_torch, self._missing(answerable)), None):
            return faults.of_library(name, self._torch, self._in_environment)
        is_whole = all(name.startswith(_OF_THE_DRIVER) for name in self._missing(loaded))
        for file in filter(self.links_torch, answerable):
            needed = faults.telling(self._symbols(file).needed, is_whole, self._is_in_torch(file))
            if lacking := self._not_given(needed, chain(loaded, self._for_all, self._neighbours(package))):
                return faults.of_symbols(lacking, self._c10, has_gpu_code)
        return None

    def module_fault(self, path: str, package: Package) -> Fault | None:
        """Why Python could not import a module that uses CUDA without torch. It looks up every symbol at once."""
        loaded = self._closure([path])
        needed = faults.cudas(self._symbols(path).needed)
        if any(self._missing(loaded)):
            return None
        lacking = self._not_given(needed, chain(loaded, self._for_all, self._neighbours(package)))
        return faults.of_unlinked_cuda(lacking) if lacking else None

    def is_python_module(self, path: str) -> bool:
        return b"PyInit_" in self._symbols(path).names

    def libraries(self, path: str) -> list[str]:
        """The libraries that are loaded with this file, as far as they are found."""
        return self._closure([path])[1:]

    def _missing(self, files: Iterable[str]) -> Iterator[str]:
        return (name for file in files for name, found in self._needs(file).items() if not found)

    def _not_given(self, needed: frozenset[bytes], files: Iterable[str]) -> frozenset[bytes]:
        for file in files:
            if not needed:
                break
            needed = frozenset(filterfalse(self._symbols(file).gives, needed))
        return needed

    def _neighbours(self, package: Package) -> Iterator[str]:
        """Libraries that the package may load by itself first, for all to see."""
        for other in self.packages:
            if other is package or normal(other.name) in package.requires:
                yield from (file for file in other.files if os.path.basename(file).startswith("lib"))

    def _closure(self, paths: Iterable[str], without_torch: bool = False) -> list[str]:
        files = list(paths)
        for file in files:
            found = filter(None, self._needs(file).values())
            new = (each for each in found if each not in files)
            files += [each for each in new if not (without_torch and self._is_in_torch(each))]
        return files

    def _search(self, path: str) -> dict[str, str | None]:
        """Where each library that it needs lies. torch's are loaded by then, whatever its own paths say."""
        if not (dynamic := self._dynamic(path)):
            return {}
        asked = loader.asked_folders()
        folders = [*asked, *dynamic.runpath] if dynamic.runpath else [*dynamic.rpath, *asked]

        def find(name: str) -> str | None:
            first = [self._torchs_folder] if self._torch and is_torchs(name) else []
            places = [
                *(os.path.join(folder, name) for folder in (*first, *folders)),
                *self._in_environment.get(name, ()),
                *self._on_the_system.get(name, ()),
                *(os.path.join(folder, name) for folder in self._last_folders),
            ]
            for place in places:
                other = self._dynamic(place)
                if other and other.machine == dynamic.machine:
                    return os.path.realpath(place)
            return None

        return {name: find(name) for name in dynamic.needed}

    def _is_in_torch(self, path: str) -> bool:
        return path in self._torchs_files

    @cached_property
    def _torchs_folder(self) -> str:
        return str(self._torch.folder / "lib") if self._torch else ""

    @cached_property
    def _torchs_files(self) -> set[str]:
        files = [file for package in self.packages if package.is_torch for file in package.files]
        return {*files, *map(os.path.realpath, files)}

    @cached_property
    def _c10(self) -> bytes:
        """The names of its symbols."""
        paths = [os.path.join(self._torchs_folder, "libc10.so"), *self._in_environment.get("libc10.so", ())]
        return next((self._symbols(path).names for path in paths if os.path.isfile(path)), b"")

    @cached_property
    def _for_all(self) -> list[str]:
        python = [os.path.realpath(self._environment.python)] if self._environment.python else []
        return self._closure([*self._in_environment.get(_LOADED_FOR_ALL, ()), *python])

    @cached_property
    def _in_environment(self) -> dict[str, list[str]]:
        return _by_name(file for package in self.packages for file in package.files)

    @cached_property
    def _on_the_system(self) -> dict[str, list[str]]:
        return _by_name(loader.cached_libraries())

    @cached_property
    def _last_folders(self) -> list[str]:
        """With those of an unpacked image that the environment lies in."""
        path = self._environment.path
        roots = [str(root) for root in path.parents[:-1] if (root / "etc").is_dir() and (root / "usr").is_dir()]
        theirs = [folder for root in roots for folder in (f"{root}/usr/local/cuda/lib64", *loader.system_folders(root))]
        return [str(path / "lib"), *theirs, *loader.system_folders()]


def is_of_cuda_or_torch(name: str) -> bool:
    return is_torchs(name) or name.startswith(_OF_CUDA) or is_nvidias(name)


def _by_name(paths: Iterable[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for path in paths:
        found.setdefault(os.path.basename(path), []).append(path)
    return found

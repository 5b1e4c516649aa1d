"""The libraries that Python code loads before a package's module, though no path of the module's leads to them."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from ..pyenv.habits import Habits, habits_of
from ..pyenv.records import Package, normal
from .names import is_of_cuda
from .process import Process, by_name

_ALL_HABITS = Habits(loads_libraries=True, loads_nvidias=True, shares_symbols=True)


class Preloading:
    """A library that merely lies in the environment is not found: some Python code must load it."""

    def __init__(self, packages: Sequence[Package], imported: Callable[[Package], Process]) -> None:
        """`imported` gives a process that has loaded the Python modules of a package."""
        self._packages = packages
        self._imported = imported
        self._habits: dict[int, Habits] = {}

    @cached_property
    def everywhere(self) -> dict[str, list[str]]:
        """The files of the whole environment, by name."""
        return by_name(file for package in self._packages for file in package.files)

    def habits(self, package: Package) -> Habits:
        """A build's loose results have no Python files yet, and so may have any."""
        if not package.name or package.is_nvidias:
            return _ALL_HABITS
        if package.is_torch:
            return Habits(loads_nvidias=True)
        if id(package) not in self._habits:
            self._habits[id(package)] = habits_of(package)
        return self._habits[id(package)]

    def libraries(self, package: Package, name: str) -> Iterator[str]:
        """Yield the files of this name that the package, or one that it requires, may have loaded."""
        candidates = self.everywhere.get(name, [])
        if not package.name or package.is_nvidias:
            yield from candidates
        if not candidates and not is_of_cuda(name):
            return
        for helper in self._helpers(package):
            if candidates and is_of_cuda(name) and self.habits(helper).loads_nvidias:
                yield from (file for file in candidates if f"{os.sep}nvidia{os.sep}" in file)
            own = [file for file in candidates if file in helper.files]
            if own and (self.habits(helper).loads_libraries or self.habits(package).loads_libraries):
                yield from own
            if loaded := self._imported(helper).named(name):
                yield loaded
        required = [file for other in self._nvidias(package) for file in other.files if file in candidates]
        if required and self.habits(package).loads_libraries:
            yield from required

    def shared_with(self, package: Package, is_python_module: bool) -> Iterator[str]:
        """Yield the libraries whose symbols it may see. What is no Python module may get them from its loader."""
        for helper in [*self._helpers(package), *self._nvidias(package)]:
            libraries = [file for file in helper.files if os.path.basename(file).startswith("lib")]
            sharers = [package] if helper.is_nvidias else [package, helper]
            if libraries and (not is_python_module or any(self.habits(each).shares_symbols for each in sharers)):
                yield from libraries

    def _helpers(self, package: Package) -> list[Package]:
        """The package and those that it requires, but for NVIDIA's and torch, whose ways are known."""
        if package.is_torch:
            return [package]
        return [package, *(other for other in self._required(package) if not other.is_nvidias and not other.is_torch)]

    def _nvidias(self, package: Package) -> list[Package]:
        return [] if package.is_torch else [other for other in self._required(package) if other.is_nvidias]

    def _required(self, package: Package) -> list[Package]:
        """The installed packages that it requires, and those that they require in turn, but for torch's."""
        found = [package]
        for each in found:
            names = set() if each.is_torch else each.requires
            found += [other for other in self._packages if normal(other.name) in names and other not in found]
        return found[1:]

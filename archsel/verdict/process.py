"""The libraries that one process would load, by the rules of ld.so's manual."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import chain

from ..binary.dynamic import Dynamic, dynamic_of
from ..host import loader

Preloads = Callable[[str], Iterable[str]]  # the files of a name that Python code may have loaded by their path


class Files:
    """What all processes on this machine share: the files, and the loader's own folders."""

    def __init__(self, last_folders: Sequence[str]) -> None:
        self.dynamic = cache(dynamic_of)
        self.real = cache(os.path.realpath)
        self._last_folders = last_folders

    def by_default(self, name: str) -> list[str]:
        """Where the loader looks when nothing else has led to a library."""
        return [*self._cached.get(name, ()), *(os.path.join(folder, name) for folder in self._last_folders)]

    @cached_property
    def _cached(self) -> dict[str, list[str]]:
        return by_name(loader.cached_libraries())


class Process:
    """Loaded files, each under its real path."""

    def __init__(self, files: Files) -> None:
        self._files = files
        self._programs_rpath: list[str] = []
        self._by_name: dict[str, str] = {}
        self.needs: dict[str, dict[str, str | None]] = {}  # for each file, where its libraries were found
        self.for_all: list[str] = []  # the files whose symbols every later one sees

    def copy(self) -> Process:
        other = Process(self._files)
        other._programs_rpath = self._programs_rpath
        other._by_name = dict(self._by_name)
        other.needs = dict(self.needs)
        other.for_all = list(self.for_all)
        return other

    def start(self, program: str) -> None:
        """Load a program. Its RPATH and its symbols serve all that is loaded later."""
        if dynamic := self._files.dynamic(program):
            self._programs_rpath = dynamic.rpath
            self.for_all += self.load(program, lambda name: ())

    def named(self, name: str) -> str | None:
        """The loaded file that answers to this name."""
        return self._by_name.get(name)

    def load(self, path: str, preloads: Preloads) -> list[str]:
        """Load a file and, breadth first, its libraries. Return them all, also those that were loaded before."""
        waiting: list[tuple[str, list[str]]] = [(path, self._programs_rpath)] if self._add(path) else []
        for file, inherited in waiting:
            if not (dynamic := self._files.dynamic(file)):
                continue
            rpath = [*dynamic.rpath, *inherited]
            for name in dynamic.needed:
                found = self._by_name.get(name) or self._search(name, dynamic, rpath, preloads)
                if found:
                    self._by_name[name] = self._files.real(found)
                    waiting += [(found, rpath)] if self._add(found) else []
                self.needs[self._files.real(file)][name] = self._by_name.get(name)
        return self.closure(path)

    def closure(self, path: str, passed_over: Callable[[str], bool] = lambda file: False) -> list[str]:
        """A loaded file and its libraries, but for those that are reached only through one that is passed over."""
        files = [self._files.real(path)]
        for file in files:
            for found in self.needs[file].values():
                if found and found not in files and not passed_over(found):
                    files.append(found)
        return files

    def missing(self, files: Iterable[str]) -> Iterator[str]:
        """Yield the names of the libraries that these files need and did not get."""
        for file in files:
            yield from (name for name, found in self.needs[file].items() if not found)

    def _add(self, path: str) -> bool:
        """Enter a file, and tell whether it is new."""
        real = self._files.real(path)
        if real in self.needs:
            return False
        self.needs[real] = {}
        dynamic = self._files.dynamic(path)
        if dynamic and dynamic.soname:
            self._by_name.setdefault(dynamic.soname, real)
        return True

    def _search(self, name: str, needing: Dynamic, rpath: Sequence[str], preloads: Preloads) -> str | None:
        asked = loader.asked_folders()
        folders = [*asked, *needing.runpath] if needing.runpath else [*rpath, *asked]
        places = chain((os.path.join(folder, name) for folder in folders), self._files.by_default(name))
        return self._first_fit(places, needing) or self._first_fit(preloads(name), needing)

    def _first_fit(self, places: Iterable[str], needing: Dynamic) -> str | None:
        for place in places:
            dynamic = self._files.dynamic(place)
            if dynamic and dynamic.machine == needing.machine:
                return place
        return None


def by_name(paths: Iterable[str]) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for path in paths:
        found.setdefault(os.path.basename(path), []).append(path)
    return found

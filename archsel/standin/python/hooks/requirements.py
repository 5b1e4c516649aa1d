"""What a build's requirements say of torch."""

from __future__ import annotations

import glob
import os
import re
import sys
from typing import Any, Iterable

from .loans import FAMILY, Lender, read_text

_CONSTRAINING = ("--build-constraint", "--dependency-constraints-txt")


class Declared:
    """The requirements on torch that one build has made so far. `parse` is its front end's own Requirement."""

    def __init__(self, parse: Any) -> None:
        self._parse = parse
        self._on_torch: list[Any] = []
        self._constraints = self._only_torch(_build_constraints())
        self.companions: list[str] = []  # its requirements on torchvision and torchaudio

    @property
    def has_torch(self) -> bool:
        return bool(self._on_torch)

    def add(self, texts: Iterable[str]) -> None:
        self._on_torch += self._only_torch(texts)
        self.companions += [text for text in texts if self._of_the_family(text) and not self._only_torch([text])]

    def admits(self, version: str) -> bool:
        return all(is_met(requirement, version) for requirement in (*self._on_torch, *self._constraints))

    def left_to_install(self, texts: Iterable[str], lender: Lender | None) -> list[str]:
        """These requirements, without those that the lender meets. A companion that it lacks must fit its torch."""
        left = [text for text in texts if not (lender and self._is_lent(text, lender))]
        if lender and any(text in self.companions for text in left):
            left.append(f"torch=={lender.version.partition('+')[0]}")
        return left

    def _only_torch(self, texts: Iterable[str]) -> list[Any]:
        requirements = filter(None, map(self._of_the_family, texts))
        return [each for each in requirements if each.name.lower() == "torch"]

    def _is_lent(self, text: str, lender: Lender) -> bool:
        requirement = self._of_the_family(text)
        if not requirement:
            return False
        name = requirement.name.lower()
        return is_met(requirement, lender.version if name == "torch" else _installed_version(name, lender))

    def _of_the_family(self, text: str) -> Any:
        """The parsed requirement, if it is for torch or a companion and holds for this Python."""
        try:
            requirement = self._parse(text)
        except ValueError:  # the front end will say so
            return None
        holds = not requirement.marker or requirement.marker.evaluate({"extra": ""})
        return requirement if holds and requirement.name.lower() in FAMILY else None


def is_met(requirement: Any, version: str) -> bool:
    """Whether that version meets it. One that names an address is met by nothing that is installed."""
    try:
        return bool(version) and not requirement.url and requirement.specifier.contains(version, prereleases=True)
    except ValueError:
        return False


def _build_constraints() -> list[str]:
    """The lines on torch in the files that bind this front end's builds."""
    names = ("PIP_CONSTRAINT", "PIP_BUILD_CONSTRAINT", "UV_BUILD_CONSTRAINT")
    files = [file for name in names for file in os.environ.get(name, "").split()]
    words = [part for word in sys.argv for part in word.split("=", 1)]
    files += [file for option, file in zip(words, words[1:]) if option in _CONSTRAINING]  # noqa: RUF007
    return [line.strip() for file in files for line in re.findall(r"(?mi)^[ \t]*torch\b[^#\\\n]*", read_text(file))]


def _installed_version(name: str, lender: Lender) -> str:
    for site in lender.sites:
        for info in glob.glob(os.path.join(glob.escape(site), f"{name}-*.dist-info")):
            return os.path.basename(info)[len(f"{name}-") : -len(".dist-info")]
    return ""

"""The stand-in for cmake. It keeps a configured folder's path of a compiler that the command line names again.

Under `run`, `g++` and `$(which nvcc)` lead to stand-ins. Given another path than the one in its cache, CMake deletes
that cache; older releases then forget the other options of the same line too.
"""

from __future__ import annotations

import os
import re
import shutil
from collections.abc import Sequence
from typing import NoReturn

from ..process import relay
from .files import read_text

_NAMING = r"(?P<flag>(?:-D)?(?P<entry>CMAKE_[A-Z]+_COMPILER)(?::\w+)?=)(?P<compiler>.+)"
_CACHE = "CMakeCache.txt"


def main(root: str, arguments: list[str]) -> NoReturn:
    cmake, *words = arguments
    cache = read_text(os.path.join(_build_folder(words), _CACHE))
    relay.become([cmake, *(_with_the_cached_path(word, cache, root) for word in words)])


def _build_folder(words: Sequence[str]) -> str:
    for word, following in zip(words, [*words[1:], ""], strict=True):
        if word.startswith("-B"):
            return word[2:].removeprefix("=") or following
    configured = (word for word in words if os.path.isfile(os.path.join(word, _CACHE)))
    return next(configured, ".")


def _with_the_cached_path(word: str, cache: str, root: str) -> str:
    if not (named := re.fullmatch(_NAMING, word)):
        return word
    given = shutil.which(named["compiler"]) or ""
    cached = "".join(re.findall(rf"(?m)^{named['entry']}:\w+=(.*)", cache)[:1])
    is_the_same_compiler = os.path.basename(cached) == os.path.basename(given) and os.path.isfile(cached)
    return named["flag"] + cached if given.startswith(root) and is_the_same_compiler else word

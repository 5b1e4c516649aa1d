"""A C++ standard that is too old for torch, CCCL or nvcc | the lowest one that they take"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ..failure import Failure
from ..repair import Repair, Site

_DEMAND = r"""(?:Thrust|CUB|libcu\+\+|CCCL)[ ]requires[ ]at[ ]least[ ]C\+\+[ ]?([0-9]{2})
    | C\+\+([0-9]{2})[ ]or[ ]later[ ]compatible[ ]compiler[ ]is[ ]required | You[ ]need[ ]C\+\+([0-9]{2})"""
_UNKNOWN_TO_NVCC = r"Value '(?:c|gnu)\+\+(\w\w)' is not defined for option 'std'"
_YEARS = {"98": 3, "0x": 11, "1y": 14, "1z": 17, "2a": 20, "2b": 23, "2c": 26}
_FLAG = r"-std[= ](c|gnu)\+\+(\w\w)"


def repairs(failure: Failure, site: Site) -> Iterator[Repair]:
    flags = re.findall(_FLAG, " ".join(failure.words))
    errors = "\n".join(error.text for error in failure.errors)
    needed = max((int("".join(years)) for years in re.findall(_DEMAND, errors, re.VERBOSE)), default=0)
    if unknown := re.search(_UNKNOWN_TO_NVCC, failure.said):
        needed = _year(unknown[1])
    elif flags and needed <= _year(flags[-1][1]) and len(set(flags)) == 1:
        return
    if not needed:
        return
    dialect = flags[-1][0] if flags else "gnu"
    standard = f"-std={'c' if failure.is_nvcc else dialect}++{needed:02}"
    added = [standard]
    if failure.is_nvcc and re.search(
        r"(?:Xcompiler|compiler-options)[= ]\S*(?: -\S+)*? ?-std=", " ".join(failure.words)
    ):
        added.append(f"-Xcompiler=-std={dialect}++{needed:02}")
    had = f"-std={dialect}++{flags[-1][1]}" if flags else "the default C++ standard"
    yield Repair(f"{had} is {'unknown to nvcc' if unknown else 'too old'}", f"pass {standard}", tuple(added), ("std",))


def _year(name: str) -> int:
    return _YEARS.get(name) or (int(name) if name.isdecimal() else 0)

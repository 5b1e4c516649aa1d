"""Slurm's way to write many names at once: gpu[01-16,20],login."""

from __future__ import annotations

import re
from itertools import product
from math import prod

from ..diagnostics import ArchselError
from ..text import quoted

_RANGE = r"([0-9]{1,9})(?:-([0-9]{1,9}))?"


def expanded(text: str, most: int) -> list[str]:
    names: list[str] = []
    for item in re.findall(r"(?:\[[^\]]*\]|[^,])+", text):
        parts = re.split(r"\[([^\]]*)\]", item)
        brackets = [_ranges(part, item) for part in parts[1::2]]
        sizes = (sum(len(numbers) for numbers, _ in ranges) for ranges in brackets)
        if len(names) + prod(sizes) > most:
            raise ArchselError("too-large", f"with {quoted(item)}, the listing has too many nodes")
        choices = [[f"{number:0{width}}" for numbers, width in ranges for number in numbers] for ranges in brackets]
        for chosen in product(*choices):
            parts[1::2] = chosen
            names.append("".join(parts))
    return names


def _ranges(text: str, item: str) -> list[tuple[range, int]]:
    """Each with the width of its numbers."""
    ranges = []
    for part in text.split(","):
        ends = re.fullmatch(_RANGE, part)
        if not ends or not (numbers := range(int(ends[1]), int(ends[2] or ends[1]) + 1)):
            raise ArchselError("faulty-file", f"{quoted(item)} is no list of nodes")
        ranges.append((numbers, len(ends[1])))
    return ranges

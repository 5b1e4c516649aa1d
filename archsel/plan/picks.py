"""Targets, each with what asked for it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

from ..cuda.targets import Target
from ..diagnostics import Diagnostic, note


class Origin(NamedTuple):
    word: str
    in_bulk: bool = False  # a keyword or a preset brought it along
    ptx_alone: bool = False  # it was written as PTX with no machine code
    gpu: int | None = None  # the capability that Auto found


Picks = dict[Target, tuple[Origin, ...]]


def gathered(pairs: Iterable[tuple[Target, Iterable[Origin]]]) -> Picks:
    """Sorted, with each target and each of its origins once."""
    origins: dict[Target, dict[Origin, None]] = {}
    for target, more in pairs:
        origins.setdefault(target, {}).update(dict.fromkeys(more))
    return {target: tuple(origins[target]) for target in sorted(origins)}


def derived(origins: Iterable[Origin]) -> list[Origin]:
    """For a target that archsel chose in place of the one that was asked for."""
    return [origin._replace(ptx_alone=False) for origin in origins]


def deduplicated(picks: Picks) -> tuple[Picks, list[Diagnostic]]:
    """With one image for each meaning."""
    winners = {target: _winner(target, picks) for target in picks}
    notes = [
        note(
            "merged-target",
            f"{target} from {picks[target][0].word} gave way to {winner} from {picks[winner][0].word}, "
            "which runs on the same GPUs",
        )
        for target, winner in winners.items()
        if winner != target
    ]
    return gathered((winners[target], origins) for target, origins in picks.items()), notes


def merged(targets: Iterable[Target]) -> list[Target]:
    """Sorted, with one image for each meaning."""
    distinct = set(targets)
    return sorted({_winner(target, distinct) for target in distinct})


def _winner(target: Target, picks: Iterable[Target]) -> Target:
    """nvcc refuses 10.0 beside 10.0f, and the driver has no use for one image compiled twice."""
    if target.is_ptx:
        return target
    number, suffix = target.arch
    rivals = {(number, suffix), (number, suffix or "f")}
    return max(other for other in picks if not other.is_ptx and other.arch in rivals)

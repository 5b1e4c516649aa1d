"""What each target costs, and which GPUs would suffer without it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from ..binary.found import Binary
from ..cuda import coverage, products
from ..cuda.targets import Arch, Target, dotted
from ..diagnostics import Diagnostic, note
from ..text import table
from ..verdict.kernels import Kernels

_BAR = 24


class Size(NamedTuple):
    target: str
    bytes: int
    packed_bytes: int | None
    loses: tuple[str, ...]
    needs_jit: tuple[str, ...]


class Weighed(NamedTuple):
    """One binary."""

    bytes: dict[str, float]
    packed_bytes: dict[str, float]
    choices: set[frozenset[Target]]  # each set of targets that the driver picks one from


def weigh(binary: Binary) -> Weighed:
    raw, packed = defaultdict[str, float](float), defaultdict[str, float](float)
    for container in binary.containers:
        for entry in container.entries:
            name, packed_size = entry.name, entry.extent.packed_size
            raw[name] += entry.extent.size * entry.share
            if packed_size is not None:
                packed[name] += packed_size * entry.share
    return Weighed(raw, packed, _choices(Kernels(binary)))


def _choices(kernels: Kernels) -> set[frozenset[Target]]:
    if kernels.is_pool:
        return {kernels.targets}
    kinds = [kind for kind in kernels.kinds() if kind.has_kernels]
    parts = [kind.targets for kind in kinds if kind.relocatable]
    if not parts or not any(kind.device_linked for kind in kinds):
        return {kind.targets for kind in kinds}
    relinkable = frozenset.intersection(*parts)  # the driver can link these itself
    return {kind.targets | relinkable if kind.device_linked else kind.targets for kind in kinds if not kind.relocatable}


def sizes(weighed: Sequence[Weighed]) -> list[Size]:
    choices = {choice for each in weighed for choice in each.choices}
    rows = []
    for name in in_order({name for each in weighed for name in each.bytes}):
        lost, slowed = set[int](), set[int]()
        for choice in choices:
            gone, jit = coverage.losses(choice, [target for target in choice if str(target) != name])
            lost, slowed = lost.union(gone), slowed.union(jit)
        packed = [each.packed_bytes[name] for each in weighed if name in each.packed_bytes]
        raw = sum(each.bytes.get(name, 0) for each in weighed)
        packed_size = round(sum(packed)) if packed else None
        rows.append(Size(name, round(raw), packed_size, _real(lost), _real(slowed - lost)))
    return rows


def dead_weight(rows: Iterable[Size], weighed: Sequence[Weighed]) -> Iterator[Diagnostic]:
    choices = {choice for each in weighed for choice in each.choices}
    for row in rows:
        holders = [(target, choice) for choice in choices for target in choice if str(target) == row.target]
        covers = [_cover(target, choice) for target, choice in holders]
        if covers and all(covers):
            message = f"{row.target} ({amount(row.packed_bytes or row.bytes)}) reaches no GPU that {covers[0]} does not"
            yield note("dead-weight", message, "drop it, unless its code uses newer features")


def _cover(target: Target, choice: frozenset[Target]) -> Target | None:
    """Other PTX that runs wherever this PTX does. With `a` or `f` it is other code, and no twin."""
    if not target.is_ptx or target.arch.suffix:
        return None
    plain_ptx = (other for other in choice if other.is_ptx and not other.arch.suffix)
    return min((other for other in plain_ptx if other < target), default=None)


def in_order(target_names: Iterable[str]) -> list[str]:
    def place(name: str) -> tuple[int, Arch]:
        kind, _, arch = name.partition("_")
        return ["sm", "compute", "lto"].index(kind), Arch.of(arch)

    return sorted(target_names, key=place)


def _real(capabilities: Iterable[int]) -> tuple[str, ...]:
    return tuple(dotted(number) for number in sorted(capabilities) if number in products.PRODUCTS)


def amount(size: float) -> str:
    return f"{size / 1e6:,.1f} MB" if abs(size) >= 1e5 else f"{size / 1e3:.1f} kB"


def sizes_table(rows: Sequence[Size]) -> str:
    is_packed = all(row.packed_bytes is not None for row in rows)
    weights = [(row.packed_bytes if is_packed else row.bytes) or 0 for row in rows]
    lines = [("target", "in binaries", "in download", "", "without it")]
    for row, weight in zip(rows, weights, strict=True):
        effects = {"loses": row.loses, "JIT for": row.needs_jit}
        without = "; ".join(f"{effect} {' '.join(gpus)}" for effect, gpus in effects.items() if gpus)
        bar = "#" * max(1, round(_BAR * weight / (max(weights) or 1)))
        packed = "-" if row.packed_bytes is None else amount(row.packed_bytes)
        lines.append((row.target, amount(row.bytes).rjust(11), packed.rjust(11), bar, without or "no GPU is lost"))
    return table(lines)

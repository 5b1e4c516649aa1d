"""What each smoke kernel must give, computed on the host in double precision."""

from __future__ import annotations

import math
import operator
import struct
from array import array
from collections.abc import Callable, Iterable, Sequence
from math import copysign, inf, nan
from typing import NamedTuple

_COUNT = 1 << 16
_OVERFLOW = 65520.0  # the first value that rounds to infinity
_INFINITY_BITS = 0x7C00
_GPUS_NAN = 0x7FFF  # any NaN passes, but equal bytes are quicker to compare
_BLOCK = 128  # bytes
_MIX = 40503  # half.cu pairs each half with another by the same factor

Function = Callable[..., float]


class Expected(NamedTuple):
    halves: bytes
    tolerance: int = 0  # in ULP


class Comparison(NamedTuple):
    values: int
    wrong: int
    worst_ulp: int


def _pack(values: Iterable[float]) -> bytes:
    clamped = [x if -_OVERFLOW < x < _OVERFLOW or x != x else copysign(inf, x) for x in values]
    halves = array("H", struct.pack(f"={len(clamped)}e", *clamped))
    as_on_a_gpu = [_GPUS_NAN if bits & 0x7FFF > _INFINITY_BITS else bits for bits in halves]
    return struct.pack(f"<{len(halves)}H", *as_on_a_gpu)


def _apply(function: Function, beyond: Function, *columns: Sequence[float]) -> bytes:
    """Python raises where C gives an infinity or NaN; `beyond` gives C's answer there."""
    values = []
    for arguments in zip(*columns, strict=True):
        try:
            values.append(function(*arguments))
        except (ValueError, OverflowError, ZeroDivisionError):
            values.append(beyond(*arguments))
    return _pack(values)


def _pole(at: float) -> Function:
    return lambda x: -inf if x == at else nan


def _pow_beyond(x: float, y: float) -> float:
    if x < 0 and y % 1:
        return nan
    return copysign(inf, x) if y % 2 == 1 else inf


def _undefined(_: float) -> float:
    return nan


def _infinite(_: float) -> float:
    return inf


_EXACT: dict[str, Function] = {
    "round_trip": float,
    "to_half": lambda x: x * 1.00048828125,
    "abs": abs,
    "isnan": math.isnan,
    "isinf": math.isinf,
    "ceil": math.ceil,
    "floor": math.floor,
    "trunc": math.trunc,
    "round": lambda x: copysign(math.floor(abs(x) + 0.5), x),
}
_ROUNDED: dict[str, tuple[Function, Function]] = {
    **{name: (getattr(math, name), _infinite) for name in ("exp", "expm1", "cosh", "lgamma")},
    **{name: (getattr(math, name), _pole(0)) for name in ("log", "log2", "log10")},
    **{
        name: (getattr(math, name), _undefined)
        for name in ("sqrt", "erf", "erfc", "sin", "cos", "tan", "asin", "acos", "atan", "tanh", "asinh", "acosh")
    },
    "exp10": (lambda x: 10.0**x, _infinite),
    "log1p": (math.log1p, _pole(-1)),
    "rsqrt": (lambda x: 1 / math.sqrt(x), lambda x: nan if x else copysign(inf, x)),
    "sinh": (math.sinh, lambda x: copysign(inf, x)),
    "atanh": (math.atanh, lambda x: copysign(inf, x) if abs(x) == 1 else nan),
}


def half_kernels() -> dict[str, Expected]:
    every = struct.unpack(f"<{_COUNT}e", struct.pack(f"<{_COUNT}H", *range(_COUNT)))
    mixed = [every[index * _MIX % _COUNT] for index in range(_COUNT)]
    rows, columns = [x for x in every[::256] for _ in range(256)], every[::256] * 256
    return {
        "limits": Expected(struct.pack("<2H", 0x7BFF, 0xFBFF) + _pack([1, -1, inf])),
        "from_int": Expected(_pack(range(-_COUNT // 2, _COUNT // 2))),
        **{name: Expected(_apply(function, float, every)) for name, function in _EXACT.items()},
        **{name: Expected(_apply(*functions, every), 1) for name, functions in _ROUNDED.items()},
        "pow": Expected(_apply(math.pow, _pow_beyond, rows, columns), 1),
        "atan2": Expected(_pack(map(math.atan2, rows, columns)), 1),
        "add": Expected(_pack(map(operator.add, every, mixed))),
        "multiply": Expected(_pack(map(operator.mul, every, mixed))),
        "atomicAdd": Expected(_pack([_COUNT / 64] * 64)),
    }


def cub_kernels() -> dict[str, Expected]:
    sums = (sum(block * thread % 7 for thread in range(256)) for block in range(256))
    return {"BlockReduce": Expected(_pack(sums))}


def _place(bits: int) -> int:
    """A half's place on the number line, where both zeros meet and NaN is far from all."""
    magnitude = bits & 0x7FFF
    return 1 << 20 if magnitude > _INFINITY_BITS else -magnitude if bits & 0x8000 else magnitude


def compare(expected: Expected, actual: bytes) -> Comparison:
    halves, errors = expected.halves, []
    for start in range(0, len(halves), _BLOCK):
        wanted = halves[start : start + _BLOCK]
        if wanted != actual[start : start + len(wanted)]:
            layout = struct.Struct(f"<{len(wanted) // 2}H")
            pairs = zip(layout.unpack(wanted), layout.unpack_from(actual, start), strict=True)
            errors += [min(abs(_place(want) - _place(got)), _COUNT) for want, got in pairs if want != got]
    return Comparison(len(halves) // 2, sum(error > expected.tolerance for error in errors), max(errors, default=0))

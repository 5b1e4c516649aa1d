"""Names and headers that only some toolkits have, and which of them a call failed on."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from ..cuda.targets import Pair
from . import toolkit_table
from .failure import Error, Failure

_ALWAYS, _STILL = (0, 0), (99, 0)


class Era(NamedTuple):
    first: Pair = _ALWAYS
    last: Pair = _STILL

    def has(self, release: Pair) -> bool:
        return self.first <= release <= self.last


class Use(NamedTuple):
    name: str  # as in the table
    era: Era
    error: Error | None  # None at a link

    @property
    def shown(self) -> str:
        return f"the old form of {self.name[:-2]}" if self.name.endswith("()") else self.name

    @property
    def instead(self) -> str:
        """What a maintainer would write today; empty if that is not known."""
        return next((text for pattern, text in _INSTEAD.items() if re.match(pattern, self.name)), "")


TEXTURE_REFERENCES = "texture references"

# The table begins with 12.0, which had lost these already.
_OF_CUDA_11 = (
    TEXTURE_REFERENCES,
    "cudaBindTexture",
    "cudaBindTexture2D",
    "cudaBindTextureToArray",
    "cudaUnbindTexture",
    "cudaBindSurfaceToArray",
)
_TEXTURE_TYPES = (["texture"], ["textureReference"], ["surfaceReference"])
_INSTEAD = {
    f"{TEXTURE_REFERENCES}|cuda(?:Bind|Unbind)": "texture objects",
    "cudaDeviceProp::": "cudaDeviceGetAttribute",
    "cudaThread": "cudaDeviceSynchronize and its kin",
}
# An error about a call's arguments may quote one of their types, and not the function.
_OF_ARGUMENTS = r"argument|parameter|cudaMemLocation|CUmemLocation|GraphEdgeData|CUgraphEdgeData|CUctxCreateParams"


def sections(text: str) -> Iterator[tuple[str, list[str]]]:
    """Yield each title of a part of the table, with its words."""
    _, *parts = re.split(r"(?m)^(\S+):$", text)
    for title, words in zip(parts[::2], parts[1::2], strict=True):
        yield title, words.split()


@cache
def by_name() -> dict[str, Era]:
    """The era of each name and header that some toolkit lacks."""
    oldest, *_, newest = toolkit_table.COMPARED.split()
    found = dict.fromkeys(_OF_CUDA_11, Era(last=(11, 8))) | {"cuda_fp8.h": Era(first=(11, 8))}
    for title, names in sections(toolkit_table.BY_RELEASE):
        first, last = title.split("-")
        era = Era(_ALWAYS if first == oldest else _release(first), _STILL if last == newest else _release(last))
        found |= dict.fromkeys(names, era)
    return found


def lacks(release: Pair | None, name: str) -> bool:
    """Whether the table says that this toolkit does not have the name."""
    return bool(release and not by_name().get(name, Era()).has(release))


def era_of(failure: Failure) -> list[Use]:
    """What the call failed on, of all that this toolkit does not have."""
    errors: dict[str, Error | None] = {}
    if header := failure.missing_header:
        errors[header] = failure.errors[-1]
    for error in failure.errors:
        for name in _names_in(error, failure):
            errors.setdefault(name, error)
    for symbol in failure.undefined_symbols:
        errors.setdefault(symbol, None)
    return [Use(name, by_name()[name], error) for name, error in errors.items() if lacks(failure.release, name)]


def _names_in(error: Error, failure: Failure) -> Iterator[str]:
    """Yield what the error may be about, as the table spells it. gcc names nothing for an unknown base class."""
    names, code = sorted(error.names), failure.code_at(error)
    yield from names
    yield from (f"{scope}::{member}" for scope in names for member in names)
    for scope in failure.namespaces_opened_at(error):
        scopes_used = re.findall(r"(?<![\w:])(\w+)\s*::", code) if '"::"' in error.text else []
        yield from (f"{scope}::{name}" for name in (*names, *scopes_used))
    quoted = set(re.findall(r"[A-Za-z_]\w*", " ".join(names)))
    for name in re.findall(r"\b(?:cub|thrust|cuda)::\w+", re.sub(r"\s*::\s*", "::", code)):
        # Projects have a namespace `cuda` of their own too, so an error about another name says nothing of that.
        if not name.startswith("cuda::") or not quoted or quoted & set(name.split("::")):
            yield name
    if error.text.endswith(("texture is not a template", "surface is not a template")) or names in _TEXTURE_TYPES:
        yield TEXTURE_REFERENCES
    if re.search(_OF_ARGUMENTS, error.text) or any("(" in name for name in names):
        called = f"{' '.join(names)} {failure.statement_at(error)}"
        yield from (f"{name}()" for name in re.findall(r"\b(cu(?:da)?[A-Z][A-Za-z0-9]+)", called))


def _release(text: str) -> Pair:
    major, minor = text.split(".")
    return int(major), int(minor)

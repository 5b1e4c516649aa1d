"""The repairs. A new one is a module with `repairs`, whose docstring is its row in the manual, and a place below."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from ..failure import Failure
from ..repair import Repair, Site
from . import (
    addresses,
    ccbin,
    deprecation,
    driver_stub,
    includes,
    lerp,
    nvtx,
    relative_include,
    removed_names,
    runtimes,
    standard,
    strictness,
    toolkit_headers,
    torch_names,
)

ALL = (
    ccbin,
    standard,
    torch_names,
    removed_names,
    includes,
    relative_include,
    toolkit_headers,
    deprecation,
    strictness,
    lerp,
    addresses,
    nvtx,
    runtimes,
    driver_stub,
)
_FOR_PROBES = (ccbin, driver_stub)
_ALONE = (ccbin, standard, relative_include)  # the other errors of such a call follow from these


def next_repairs(failure: Failure, site: Site, made: Collection[Repair]) -> list[Repair]:
    """None is made twice, so attempts come to an end."""
    found: list[Repair] = []
    for kind in _FOR_PROBES if site.is_a_scripts_probe or site.call.is_probe(site.folder) else ALL:
        before = len(found)
        for repair in _by_source(kind.repairs(failure, site), site):
            if not any(map(repair.repeats, (*made, *found))):
                found.append(repair)
        if len(found) > before and kind in _ALONE:
            break
    return found


def _by_source(repairs: Iterable[Repair], site: Site) -> Iterator[Repair]:
    """A header is added only to the source that lacks it."""
    for repair in repairs:
        if repair.needed_at and not repair.source:
            yield from (repair._replace(source=source) for source in site.sources_at(repair.needed_at))
        else:
            yield repair

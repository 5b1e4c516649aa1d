"""The repairs. A new one is a module with `repairs`, whose docstring is its row in the manual, and a place below."""

from __future__ import annotations

from collections.abc import Collection

from ..failure import Failure
from ..repair import Repair, Site
from . import (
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
    nvtx,
    runtimes,
    driver_stub,
)
_FOR_PROBES = (ccbin, driver_stub)
_ALONE = (ccbin, standard, relative_include)  # the other errors of such a call follow from these


def next_repairs(failure: Failure, site: Site, made: Collection[Repair]) -> list[Repair]:
    """None is made twice, so attempts come to an end."""
    found: list[Repair] = []
    for kind in _FOR_PROBES if site.call.is_probe(site.folder) else ALL:
        before = len(found)
        for repair in kind.repairs(failure, site):
            if not any(map(repair.repeats, (*made, *found))):
                found.append(repair)
        if len(found) > before and kind in _ALONE:
            break
    return found

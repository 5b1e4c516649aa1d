"""The repairs. A new one is a module with `repairs`, whose docstring is its row in the manual, and a place below."""

from __future__ import annotations

from collections.abc import Collection

from ..failure import Failure
from ..repair import Repair, Site
from . import ccbin, deprecation, driver_stub, includes, nvtx, relative_include, standard, torch_names

ALL = (ccbin, standard, torch_names, includes, relative_include, deprecation, nvtx, driver_stub)
_FOR_PROBES = (ccbin, driver_stub)
_ALONE = (ccbin, standard)  # the other errors of such a call follow from these


def next_repairs(failure: Failure, site: Site, made: Collection[Repair]) -> list[Repair]:
    """None is made twice, so attempts come to an end."""
    found: list[Repair] = []
    for kind in _FOR_PROBES if site.is_probe else ALL:
        found += [repair for repair in kind.repairs(failure, site) if repair not in (*made, *found)]
        if found and kind in _ALONE:
            break
    return found

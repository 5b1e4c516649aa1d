"""A name, header or form of a call that CUDA 13 removed | [its exact meaning](#removed-names), where it has one"""

from __future__ import annotations

import re
from collections.abc import Iterator

from ...cuda.targets import version_text
from .. import successors
from ..eras import Use, era_of, lacks
from ..failure import Error, Failure
from ..repair import Repair, Site


def repairs(failure: Failure, site: Site) -> Iterator[Repair]:
    for use in era_of(failure):
        yield from _supplying(use, site)
    for error in failure.errors:
        yield from _outside_the_table(error, failure, site)


def _supplying(use: Use, site: Site) -> Iterator[Repair]:
    if use.name in successors.RENAMED and site.call.sources:
        new = successors.RENAMED[use.name]
        yield Repair(f"CUDA has removed {use.name}", f"write {new}", (f"-D{use.name}={new}",))
    if use.name in successors.AT_THE_LINK and not use.error:
        source = f"{site.headers}/names/thread_calls.c"
        yield Repair("CUDA has removed cudaThreadSynchronize and its kin", f"write {use.instead}", linked=source)
    if use.name in successors.HEADERS:
        folder = f"{site.headers}/after-{version_text(use.era.last)}"
        yield Repair(f"CUDA has removed <{use.name}>", f"include {successors.HEADERS[use.name]}", (f"-I{folder}",))
    if use.error and (group := successors.group_of(use.name)):
        yield _including(group, use.error, site)


def _outside_the_table(error: Error, failure: Failure, site: Site) -> Iterator[Repair]:
    """For macros, and for names that a using-directive leaves without their namespace."""
    for name in sorted(error.names):
        if group := successors.group_of(name):
            yield _including(group, error, site)
        elif name.startswith("PFN_cu") and (pointer := _only_version(name, site)):
            yield Repair(f"CUDA has removed {name}", f"write {pointer}", (f"-D{name}={pointer}",))
    for name in sorted({*error.names, *re.findall(r"(?<![\w:])(\w+)\s*<", failure.code_at(error))}):
        for scope in ("cub", "thrust"):
            group = successors.group_of(f"{scope}::{name}")
            if group and lacks(failure.release, f"{scope}::{name}") and site.uses_namespace(scope):
                yield _including(group, error, site)


def _including(group: successors.Group, error: Error, site: Site) -> Repair:
    return Repair(group.trouble, group.advice, header=f'"{site.headers}/names/{group.header}"', needed_at=error)


def _only_version(pointer: str, site: Site) -> str:
    """The type of a pointer to a function of the driver's, if that function has only ever had one."""
    typedefs = site.read_file(f"{site.toolkit}/include/cudaTypedefs.h")
    public = typedefs.partition("__CUDA_API_VERSION_INTERNAL")[0]
    versions = set(re.findall(rf"\*\s*({re.escape(pointer)}_v[0-9]+)\)", public))
    is_still_there = re.search(rf"define {re.escape(pointer)}\s", typedefs)
    return versions.pop() if len(versions) == 1 and not is_still_there else ""

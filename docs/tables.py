"""Writes catalog.md and repairs.md from the code's own tables."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from archsel.cuda import catalog, products, pytorch
from archsel.cuda.targets import Arch, dotted, version_text
from archsel.failures import eras, repairs, successors, toolkit_table
from archsel.probe.cub import Cub
from archsel.run.explain.table import CAUSES

PAGE = """# Catalog

`python docs/tables.py` writes this page from the catalog that `--cuda`, `check` and the matrix use.

## Toolkits

The driver is the Linux branch that came with the toolkit; 13.5's is unconfirmed. gcc and clang are the newest that it
accepts. A `?` is unknown, and gives a warning where it matters.

{toolkits}

The first driver for a GPU is that of the first toolkit that builds for it. The last is 390 for Fermi, 470 for Kepler,
and 580 for Maxwell, Pascal and Volta.

## PyTorch's builds

{builds}

## Generations

{generations}

`Common` draws on {common}.

## Features

{features}

## Products

A name may carry what surrounds a model: words such as GeForce, Ti, SXM4 and 80GB, MIG and vGPU profiles, GRES and label
syntax, counts and UUIDs. A name that fits several capabilities is refused, with the choices.

{products}
"""
REPAIRS_PAGE = """# Repairs and causes

`python docs/tables.py` writes this page from the code. [Run](run.md#repairs) has the rules.

## Repairs

{repairs}

## Causes

{causes}

## Removed names

Each of these gets the meaning that it last had, in C too. A name with no exact meaning today stays an error, as
`cudaDeviceProp::clockRate` and texture references do, and the cause names a toolkit that has it.

{supplied}

A `PFN_cu...` type gets its version, if the function has only one. In C, a call of `cudaThreadSetLimit` with no
declaration stays an error, since its argument was never converted.

## What only some toolkits have

archsel knows {count:,} public names, headers and forms of a call that some toolkit lacks. The choice of toolkit
and the causes use them. `scripts/compare_toolkits.py` takes them from the real headers of these releases:
{compared}.
"""


def table(header: str, rows: Iterable[Sequence[object]]) -> str:
    columns = header.split(", ")
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [columns, ["---"] * len(columns), *rows])


def numbers(capabilities: Iterable[int]) -> str:
    return " ".join(map(dotted, capabilities))


def toolkit(version: tuple[int, int], release: catalog.Release) -> list[object]:
    adds, drops = (" ".join(Arch.of(name).dotted for name in text.split()) for text in (release.adds, release.drops))
    cub = "?" if release.cub is None else Cub(release.cub, "").version or "none"
    return [version_text(version), adds, drops, release.driver, cub, release.gcc or "?", release.clang or "?"]


def generation(name: str, members: tuple[int, ...]) -> list[object]:
    aliases = [alias for alias, meaning in catalog.ALIASES.items() if meaning == name]
    caffe2 = catalog.CAFFE2_GENERATIONS[name]
    return [", ".join([name, *aliases]), numbers(members), "" if caffe2 == members else numbers(caffe2)]


def torch_build(build: pytorch.Build) -> list[object]:
    releases = " to ".join(dict.fromkeys(map(pytorch.release_text, (build.first, build.last))))
    return [build.name, releases, ", ".join(build.platforms), numbers(build.targets), "yes" if build.last_torch else ""]


def catalog_page() -> str:
    return PAGE.format(
        toolkits=table("CUDA, Adds, Drops, Driver, CUB, gcc, clang", (toolkit(*r) for r in catalog.RELEASES.items())),
        builds=table("Build, torch, Platforms, Targets, Ended", map(torch_build, pytorch.BUILDS)),
        generations=table("Name, Members, In caffe2", (generation(*g) for g in catalog.GENERATIONS.items())),
        common=numbers(catalog.COMMON),
        features=table("Feature, From", ((name, dotted(first)) for name, first in catalog.FEATURES.items())),
        products=table("Capability, Products", ((dotted(n), models) for n, models in products.PRODUCTS.items())),
    )


def causes() -> Iterator[list[str]]:
    for row in CAUSES:
        if row.cause:
            yield [", ".join(f"`{code}`" for code in row.codes.split()), row.cause, row.remedy]


def supplied() -> Iterator[list[str]]:
    def row(names: Iterable[str], advice: str) -> list[str]:
        return [", ".join(f"`{name}`" for name in names), advice]

    yield row(successors.RENAMED, "write today's names, as in cudaDeviceSynchronize")
    yield from (row(group.names.split(), group.advice) for group in successors.GROUPS)
    yield row(successors.HEADERS, "include today's headers")


def repairs_page() -> str:
    return REPAIRS_PAGE.format(
        repairs=table("A call fails on, It is made again with", (str(m.__doc__).split(" | ") for m in repairs.ALL)),
        causes=table("Code, Cause, Remedy", sorted(causes())),
        supplied=table("Names, To mend it for good", supplied()),
        count=len(eras.by_name()),
        compared=", ".join(toolkit_table.COMPARED.split()),
    )


PAGES = {"catalog.md": catalog_page, "repairs.md": repairs_page}

if __name__ == "__main__":
    for name, page in PAGES.items():
        Path(__file__).with_name(name).write_text(page(), "utf-8")

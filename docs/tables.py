"""Writes catalog.md from the catalog."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from archsel.cuda import catalog, products, pytorch
from archsel.cuda.targets import Arch, dotted, version_text
from archsel.probe.cub import Cub

PAGE = """# Toolkits and GPUs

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


def page() -> str:
    return PAGE.format(
        toolkits=table("CUDA, Adds, Drops, Driver, CUB, gcc, clang", (toolkit(*r) for r in catalog.RELEASES.items())),
        builds=table("Build, torch, Platforms, Targets, Ended", map(torch_build, pytorch.BUILDS)),
        generations=table("Name, Members, In caffe2", (generation(*g) for g in catalog.GENERATIONS.items())),
        common=numbers(catalog.COMMON),
        features=table("Feature, From", ((name, dotted(first)) for name, first in catalog.FEATURES.items())),
        products=table("Capability, Products", ((dotted(n), models) for n, models in products.PRODUCTS.items())),
    )


if __name__ == "__main__":
    Path(__file__).with_name("catalog.md").write_text(page(), "utf-8")

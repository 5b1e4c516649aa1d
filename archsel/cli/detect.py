from __future__ import annotations

from collections.abc import Callable, Iterator

import click

from .. import __version__
from ..cuda import catalog
from ..cuda.machines import Detection
from ..probe.machine import Facts, survey
from ..text import counted, table
from . import options
from .output import print_json


@click.command("detect")
@options.nvcc
@options.as_json
def command(nvcc: str | None, as_json: bool) -> None:
    """Report the toolkit, host compiler, CUB, driver, GPUs and torch.

    \b
    Example:
      archsel detect > report.txt
    """
    found, visible = survey(nvcc)
    facts = {"archsel": __version__, **found}
    if as_json:
        print_json(facts)
    else:
        click.echo(table(list(_rows(facts, visible))))


def _rows(facts: Facts, visible: Detection) -> Iterator[tuple[str, str]]:
    def known(key: str, describe: Callable[[Facts], str]) -> str:
        return f"unknown: {facts[key]['error']}" if "error" in facts[key] else describe(facts[key])

    yield "archsel", f"{facts['archsel']} on {facts['platform']}"
    yield "nvcc", known("nvcc", "toolkit CUDA {version} at {path} (found by {found_by})".format_map)
    for other in facts["nvcc"].get("shadows", []):
        yield "", "shadows {path} ({found_by})".format_map(other)
    yield (
        "host compiler",
        known("host_compiler", lambda cc: f"{cc['version']}: {cc['reason'] or 'nvcc compiles a kernel with it'}"),
    )
    yield "CUB", known("cub", lambda cub: f"{cub['version'] or 'older than 1.9.9'} in {cub['path']}")
    driver = facts["driver"]
    supported = f"supports up to CUDA {driver['cuda']}" if driver["cuda"] else "CUDA version unknown"
    yield "driver", "; ".join(filter(None, [driver["version"] or "version unknown", supported, driver.get("error")]))
    for index, gpu in enumerate(facts["gpus"]):
        features = ", ".join(f"{feature} {'yes' if gpu[feature] else 'no'}" for feature in catalog.FEATURES)
        yield f"GPU {index}", f"{gpu['name']}, capability {gpu['capability']}: {features}"
    if not facts["gpus"]:
        yield "GPUs", visible.absence
    for name, answer in facts["backends"].items():
        yield "", f"{name}: {answer.get('error') or counted(answer['gpus'], 'GPU')}"
    yield "torch", known("torch", _torch)
    for name, value in facts["environment"].items():
        yield "environment", f"{name}={value}"


def _torch(torch: Facts) -> str:
    if not torch["cuda"]:
        return f"{torch['version']}, built without CUDA"
    match = {True: "matches nvcc's major version", False: "does NOT match nvcc", None: "no nvcc to compare with"}
    return f"{torch['version']}, built with CUDA {torch['cuda']}: {match[torch['matches_nvcc']]}"

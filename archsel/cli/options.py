"""Options that several commands share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import click

from ..spec.grammar import DIALECTS

Command = TypeVar("Command", bound=Callable[..., None])

as_json = click.option("--json", "as_json", is_flag=True, help="Print the report as JSON.")
nvcc = click.option("--nvcc", metavar="PATH", help="The compiler to ask.")
cuda = click.option("--cuda", metavar="X.Y", help="Use the catalog's facts for this toolkit, and need no nvcc.")
cub_namespace = click.option("--cub-namespace", metavar="NAME", help="Wrap CUB in this namespace.")
half_defines = click.option("--half-defines", is_flag=True, help="Add PyTorch's fp16 defines.")
driver = click.option("--driver", metavar="VERSION", help="A driver (580, 535.104.05), or its CUDA version (13.0).")


def gpu(help: str) -> Callable[[Command], Command]:
    return click.option(
        "--gpu", "gpus", metavar="G", multiple=True, callback=lambda _, __, gpus: gpus or None, help=help
    )


def selection(command: Command) -> Command:
    """SPEC, and the arguments of `select`."""
    for option in reversed(
        [
            click.argument("spec", nargs=-1, metavar="[SPEC]", callback=lambda _, __, words: " ".join(words)),
            cuda,
            nvcc,
            gpu("A capability or product name, in place of detection. Repeatable."),
            click.option("--dialect", type=click.Choice(DIALECTS, False), help="Whose meaning the spec has."),
            click.option("--default", metavar="SPEC", help="The project's list, cut to the toolkit."),
            click.option("--variable", metavar="NAME", help="The project's own environment variable."),
            click.option("--minimum", metavar="X.Y", help="The lowest capability that the project supports."),
            click.option("--prefer", metavar="SPEC", help='Upgrade plain targets to these, as in "9.0a 10.0f".'),
            click.option("--fallback", metavar="SPEC", default="All", help="Auto with no GPU: All, a spec, or none."),
            click.option("--drop-unsupported", is_flag=True, help="Warn of a target that cannot be built, and go on."),
        ]
    ):
        command = option(command)
    return command

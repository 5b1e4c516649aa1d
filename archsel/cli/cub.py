from __future__ import annotations

import click

from ..diagnostics import ArchselError
from ..host.files import write_if_changed
from ..probe import cub
from ..text import table
from . import options
from .output import print_json


@click.command("cub")
@options.nvcc
@click.option("--namespace", metavar="NAME", help="Wrap CUB in this namespace.")
@click.option("--thrust", is_flag=True, help="Wrap Thrust too.")
@click.option("--include-dir", "include_dirs", metavar="DIR", multiple=True, help="Look here first. Repeatable.")
@click.option("--header", metavar="FILE", help="Write a header that wraps any CUB and keeps plain cub:: working.")
@options.as_json
def command(
    nvcc: str | None, namespace: str | None, thrust: bool, include_dirs: list[str], header: str | None, as_json: bool
) -> None:
    """Show CUB's version, and the defines that wrap it in a namespace.

    \b
    Example:
      archsel cub --namespace mylib --header wrap.h
    """
    if namespace is not None:
        cub.checked(namespace)
    elif header or thrust:
        raise ArchselError("bad-argument", "--header and --thrust need a name to wrap in", "add --namespace NAME")
    found = cub.find(nvcc, include_dirs)
    defines = []
    if namespace and header:
        write_if_changed(header, cub.header(found, namespace, thrust))
    if namespace and (found.wraps_by_flag or not header):
        defines = cub.defines_for_any_build(found, namespace, thrust)
    bf16_sort = found.number >= cub.BF16_SORT_SINCE
    if as_json:
        facts = {"version": found.version, "path": found.where, "defines": defines, "bf16_sort": bf16_sort}
        print_json({**facts, "header": header, "notes": []})
        return
    rows = [
        ("version", f"{found} in {found.where}"),
        ("bf16 sort", "yes" if bf16_sort else "no, it starts at 1.13.0"),
        (
            "wraps by",
            "CUB_WRAPPED_NAMESPACE" if found.wraps_by_flag else "CUB_NS_PREFIX and CUB_NS_POSTFIX, in a header",
        ),
        ("defines", " ".join(defines) or ("none" if namespace else "none without --namespace")),
    ]
    click.echo(table([*rows, ("header", f"compile with -include {header}")] if header else rows))

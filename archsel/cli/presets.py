from __future__ import annotations

import click

from ..config import preset
from ..selection import presets
from ..text import printable, table
from . import options
from .output import print_json


@click.command("presets")
@click.argument("name", required=False)
@options.as_json
def command(name: str | None, as_json: bool) -> None:
    """List the presets, or show one by name or path.

    \b
    Examples:
      archsel presets pytorch
      archsel flags preset:pytorch
    """
    if name is None:
        rows = [(name, preset.load(name).description) for name in preset.shipped()]
        rows.append((preset.INSTALLED_TORCH, "The targets of the torch that is installed here"))
        if as_json:
            print_json({"presets": [{"name": name, "description": description} for name, description in rows]})
        else:
            click.echo(table(rows))
        return
    found = presets.find(name.removeprefix("preset:"))
    lists = {listing.toolkits: listing.text for listing in found.lists}
    if as_json:
        print_json({"name": found.name, "description": found.description, "source": found.source, "targets": lists})
    else:
        click.echo(printable(f"{found.name}: {found.description}") + "\n" + printable(f"source: {found.source}"))
        click.echo("\n" + table([("CUDA", "targets"), *lists.items()]))

"""Asks a cluster through its own client."""

from __future__ import annotations

from collections.abc import Sequence

from ..diagnostics import ArchselError, Remedy
from ..process.children import Child
from . import model


def ask(command: Sequence[str]) -> str:
    """The exit code counts: without rights, kubectl prints a valid empty list and exits 1."""
    with Child(command, most_output=model.MAX_BYTES) as child:
        outcome = child.finish(model.CLIENT_TIMEOUT)
    if outcome.failure:
        complaints = [line for line in outcome.output.splitlines() if line[:1] not in ("", " ", "{", "}")]
        said = outcome._replace(output=complaints[-1] if complaints else "").complaint
        help = ("mend that", Remedy.of("name a file with the output of this, from where it works", command))
        raise ArchselError("no-cluster", f"{command[0]} {said}", help)
    return outcome.output

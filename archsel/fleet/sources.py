"""Tells which kind of source a fleet comes from."""

from __future__ import annotations

import json
import sys
from collections.abc import Sequence

from ..diagnostics import ArchselError, Remedy
from ..text import listed
from . import file, kubernetes, sinfo, slurm, smi
from .model import MAX_BYTES, Fleet, Read


def load(sources: Sequence[str], probe: bool = False, srun_args: Sequence[str] = ()) -> Fleet:
    """Only `probe` starts jobs."""
    reads = []
    for source in dict.fromkeys(sources):
        if source == "slurm":
            reads.append(slurm.probed(srun_args) if probe else slurm.read())
        else:
            reads.append(kubernetes.ask() if source == "kubernetes" else _saved(source))
        if not reads[-1].sightings:
            help = "a kubectl without the right to list nodes prints an empty list too" if source != "slurm" else ""
            raise ArchselError("no-gpu", f"{source} has no node with an NVIDIA GPU", help)
    return Fleet.of(reads)


def load_whole(sources: Sequence[str]) -> Fleet:
    """For a verdict, which must not leave a node out."""
    fleet = load(sources)
    if fleet.unknown:
        nodes = listed((f"{each.node} ({each.text[:60]})" for each in fleet.unknown), 3)
        write = ["archsel", "fleet", *sources, "--output", "named-fleet.yaml"]
        help = Remedy.of("name the model in the fleet file that this writes, and use that file", write)
        raise ArchselError("unknown-node", f"the GPU model is unknown for {nodes}", help)
    return fleet


def _saved(path: str) -> Read:
    source = "stdin" if path == "-" else path
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as stream:
            data = stream.read(MAX_BYTES + 1)
    except OSError as error:
        help = "a source is slurm, kubernetes, a file or -"
        raise ArchselError("missing-file", f"cannot read {source}: {error.strerror}", help) from None
    if len(data) > MAX_BYTES:
        raise ArchselError("too-large", f"{source} is larger than {MAX_BYTES >> 20} MB")
    text = data.decode(json.detect_encoding(data), errors="replace")
    if file.recognises(text):
        return file.read(source, data)
    if text.lstrip().startswith(("{", "apiVersion:")):
        return kubernetes.read(source, text)
    return sinfo.read(source, text) if sinfo.recognises(text) else smi.read(source, text)

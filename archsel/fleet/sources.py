"""Tells which kind of source a fleet comes from."""

from __future__ import annotations

import json
import re
import sys
from collections.abc import Sequence

from ..diagnostics import ArchselError, Remedy
from ..text import listed, without_fences
from . import file, kubernetes, sinfo, slurm, smi
from .model import MAX_BYTES, Fleet, Read

# How each looks, what it is, and the command to use in its place.
_NOT_READ = (
    (r"^NodeName=", "the output of scontrol", sinfo.LISTING),
    (r"^(?:PARTITION|NODELIST|HOSTNAMES)\b|\sgpu:\S*[0-9]", "another listing of sinfo's", sinfo.LISTING),
    (r"^\S+ +(?:up|down|drain|inact) +(?:infinite|[0-9:-]+) ", "another listing of sinfo's", sinfo.LISTING),
    (
        r"NVIDIA-SMI [0-9]|NVSMI LOG|<nvidia_smi_log>|^\| +[0-9]+ +\w.* O(?:n|ff) +\|",
        "nvidia-smi's report",
        smi.LISTING,
    ),
    (r"^\S+ (?:3D|VGA compatible) controller", "the output of lspci", smi.LISTING),
    (r"^NAME +STATUS |^Roles: ", "another listing of kubectl's", kubernetes.LISTING),
)


def load(sources: Sequence[str], probe: bool = False, srun_args: Sequence[str] = ()) -> Fleet:
    """Only `probe` starts jobs."""
    reads = []
    for source in dict.fromkeys(sources):
        if source == "slurm":
            reads.append(slurm.probed(srun_args) if probe else slurm.read())
        else:
            reads.append(kubernetes.ask() if source == "kubernetes" else _saved(source))
        if not reads[-1].sightings:
            help = "; ".join(remark.message for remark in reads[-1].notes)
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
    return _by_shape(source, data.decode(json.detect_encoding(data), errors="replace"), data)


def _by_shape(source: str, text: str, data: bytes) -> Read:
    if (bare := without_fences(text)) != text:
        text, data = bare, bare.encode()
    if file.recognises(text):
        return file.read(source, data)
    if re.match(r"\s*(?:\{|apiVersion:)", text):
        return kubernetes.read(source, text)
    if sinfo.recognises(text):
        return sinfo.read(source, text)
    for pattern, what, listing in _NOT_READ:
        if re.search(pattern, text[:100_000], re.M):
            help = Remedy.of("save the output of this instead", listing)
            raise ArchselError("faulty-file", f"{source} looks like {what}, which archsel does not read", help)
    if found := smi.read(source, text):
        return found
    ways = [
        Remedy.of("save the output of this", listing) for listing in (smi.LISTING, sinfo.LISTING, kubernetes.LISTING)
    ]
    raise ArchselError("faulty-file", f"{source} is none of the kinds of file that describe a fleet", ways)

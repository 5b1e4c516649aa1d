"""Slurm's list of nodes, as `sinfo -N -o '%N|%P|%G|%f|%T'` prints it."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from ..cuda import models
from ..cuda.machines import Gpu
from ..diagnostics import ArchselError, Place, Remedy
from ..text import quoted
from .model import Read, Sighting, identified

FORMAT = "%N|%P|%G|%f|%T"
LISTING = ("sinfo", "-h", "-N", "-o", FORMAT)

_CAPABILITY_FEATURE = r"(?i)(gpu|cuda)?[_-]?(cc|sm|compute[_-]?cap)[:_=-]?(?P<number>[0-9]{1,3}([._][0-9])?)"
_MIG_PROFILE = r"([0-9]c\.)?[0-9]g\.[0-9]+gb.*"


class Resource(NamedTuple):
    """One `gpu` item in a node's GRES."""

    type: str  # may be empty
    gpus: int
    gpu: Gpu | None


class Node(NamedTuple):
    name: str
    partitions: list[str]
    gres: str
    features: str
    state: str

    @property
    def resources(self) -> tuple[Resource, ...]:
        return _resources(self.gres, self.features)

    def sighting(self, resource: Resource) -> Sighting:
        return Sighting(
            self.name, "" if resource.gpu else f"{self.gres} {self.features}".strip(), resource.gpu, None, resource.gpus
        )


def recognises(text: str) -> bool:
    return bool(re.search(r"^[^|\n,]+(\|[^|\n]*){4}$", text[:100_000], re.M))


def nodes(source: str, text: str) -> list[Node]:
    """sinfo gives a row for each node and partition."""
    found: dict[str, Node] = {}
    for number, line in enumerate(text.splitlines(), 1):
        fields = line.strip().replace("(null)", "").split("|")
        if len(fields) == 5 and fields[0] != "NODELIST":
            name, partition, gres, features, state = map(str.strip, fields)
            found.setdefault(name, Node(name, [], gres, features, state)).partitions.append(partition.rstrip("*"))
        elif len(fields) != 5 and line.strip() and not line.startswith(("sinfo: warning", "CLUSTER:", "#")):
            help = Remedy.of("save the output of this", LISTING)
            raise ArchselError("faulty-file", f"{quoted(line)} is no row of sinfo's", help, place=Place(source, number))
    return list(found.values())


def read(source: str, text: str) -> Read:
    return Read([node.sighting(resource) for node in nodes(source, text) for resource in node.resources])


@cache  # a cluster has many nodes and few kinds
def _resources(gres: str, features: str) -> tuple[Resource, ...]:
    items = list(_gpu_items(gres))
    typed = [gpu for type, _ in items if (gpu := models.only_one(models.candidates(type)))]
    from_features = _from_features(features)
    resources = []
    for type, count in items:
        choices = list(models.candidates(type))
        if re.fullmatch(_MIG_PROFILE, type):  # a slice of the node's other GPUs, whatever they are
            choices = typed or from_features
        elif not models.only_one(choices) and not typed:  # beside a known model, the features could be describing that
            numbers = {gpu.capability for gpu in from_features}
            choices = [gpu for gpu in choices if gpu.capability in numbers] if choices else from_features
        resources.append(Resource(type, count, models.only_one(choices)))
    return tuple(resources)


def _gpu_items(gres: str) -> Iterator[tuple[str, int]]:
    for item in re.sub(r"\([^)]*\)", "", gres).split(","):
        name, *rest = (
            part for part in item.removeprefix("gres/").removeprefix("gres:").split(":") if part != "no_consume"
        )
        count = rest.pop() if rest and re.fullmatch("[0-9]{1,9}", rest[-1]) else "1"
        if name == "gpu" and int(count):
            yield ":".join(rest), int(count)


def _from_features(features: str) -> list[Gpu]:
    """The models that every feature about the GPU allows."""
    words = features.split(",")
    stated = [match["number"].replace("_", ".") for word in words if (match := re.fullmatch(_CAPABILITY_FEATURE, word))]
    # A rack may be called a2 or m4, and a processor 6000.
    telling = [word for word in words if not word.isdecimal() and (len(word) > 2 or word.lower() in ("t4", "l4"))]
    named = [choices for word in telling if (choices := models.candidates(word))]
    named.sort(key=len)
    if stated:
        exact = [gpu for number in stated if (gpu := identified("", number))]
        return [*(gpu for choices in named for gpu in choices if models.only_one([gpu, *exact])), *exact]
    allowed = set.intersection(*({gpu.capability for gpu in choices} for choices in named)) if named else set()
    return [gpu for choices in named for gpu in choices if gpu.capability in allowed]

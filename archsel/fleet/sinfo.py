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
from . import hostlist
from .model import Read, Sighting, identified, passed_over, places_of

FORMAT = "%N|%P|%G|%f|%T"
LISTING = ("sinfo", "-N", "-h", "-o", FORMAT)
MAX_NODES = 1_000_000  # that ranges may come to

_CAPABILITY_FEATURE = r"(?i)(gpu|cuda)?[_-]?(cc|sm|compute[_-]?cap)[:_=-]?(?P<number>[0-9]{1,3}([._][0-9])?)"
_MIG_PROFILE = r"([0-9]c\.)?[0-9]g\.[0-9]+gb.*"
_OF_OTHERS = r"(?i)(?<![a-z])(?:mi[0-9]{2,3}[ax]?|gfx[0-9]\w+|instinct|radeon|gaudi[0-9]?|pvc|max_?1[0-9]{3})(?![a-z])"
_HEADINGS = (("NODELIST", "HOSTNAMES"), ("PARTITION",), ("GRES",), ("AVAIL_FEATURES", "ACTIVE_FEATURES"), ("STATE",))


class Resource(NamedTuple):
    """One `gpu` item in a node's GRES."""

    type: str  # may be empty
    gpus: int
    gpu: Gpu | None
    is_nvidias: bool  # or may be
    are_slices: bool


class Node(NamedTuple):
    name: str
    partitions: list[str]
    gres: str
    features: str
    state: str
    cluster: str
    is_namesake: bool  # of an earlier node

    @property
    def resources(self) -> tuple[Resource, ...]:
        return _resources(self.gres, self.features)

    def has_row(self, cluster: str, partition: str, gres: str) -> bool:
        """Whether a later row with its name is its own. One that repeats a partition is another node's."""
        is_repeated = partition and partition in self.partitions
        return (cluster, gres) == (self.cluster, self.gres) and not is_repeated

    def sighting(self, resource: Resource) -> Sighting:
        name = f"{self.name} in {self.cluster or 'another cluster'}" if self.is_namesake else self.name
        text = "" if resource.gpu else f"{self.gres} {self.features}".strip()
        return Sighting(name, text, resource.gpu, None, resource.gpus, resource.are_slices)


def recognises(text: str) -> bool:
    header, row = r"(?=.*\b(?:NODELIST|HOSTNAMES)\b)[A-Z].*\|.*", r"[\w\[\],.-]+ *(?:\|[^|\n]*){4}"
    return bool(re.search(rf"^ *(?:{header}|{row})$", text[:100_000], re.M))


def nodes(source: str, text: str) -> list[Node]:
    """sinfo gives a row for each node and partition. Two clusters may each have a node of one name."""
    found, latest = list[Node](), dict[str, Node]()
    for cluster, (names, partition, gres, features, state) in _rows(source, text):
        partition = partition.rstrip("*")
        is_one = "[" not in names and "," not in names
        for name in (names,) if is_one else hostlist.expanded(names, MAX_NODES - len(found)):
            earlier = latest.get(name)
            if earlier and earlier.has_row(cluster, partition, gres):
                earlier.partitions.append(partition)
            else:
                latest[name] = node = Node(name, [partition], gres, features, state, cluster, earlier is not None)
                found.append(node)
    return found


def _rows(source: str, text: str) -> Iterator[tuple[str, list[str]]]:
    """Each with its cluster, and its fields in the order of FORMAT."""
    cluster, places, width = "", None, len(_HEADINGS)
    for number, line in enumerate(text.replace("(null)", "").splitlines(), 1):
        fields = line.split("|")
        if " " in line or "\t" in line:
            fields = [field.strip() for field in fields]
        if "GRES" in fields:
            places = places_of(_HEADINGS, fields)
            width = len(fields)
        elif line.startswith("CLUSTER:"):
            cluster = line.partition(":")[2].strip()
        elif len(fields) == width and _is_row(row := _in_order(fields, places) if places else fields):
            yield cluster, row
        elif line.strip() and not line.startswith(("sinfo: warning", "#")):
            help = Remedy.of("save the output of this", LISTING)
            raise ArchselError("faulty-file", f"{quoted(line)} is no row of sinfo's", help, place=Place(source, number))


def _in_order(fields: list[str], places: tuple[int, ...]) -> list[str]:
    return [fields[at] if at >= 0 else "" for at in places]


def _is_row(fields: list[str]) -> bool:
    """Other columns, or the same in another order, would be misread."""
    return bool(fields[0]) and fields[0] != "NODELIST" and _fits(fields[1], fields[2], fields[4])


@cache
def _fits(partition: str, gres: str, state: str) -> bool:
    return ":" not in partition + state and (not gres or ":" in gres or gres == "gpu")


def read(source: str, text: str) -> Read:
    sightings, of_others = [], {}
    for index, node in enumerate(nodes(source, text)):
        for resource in _resources(node.gres, node.features):  # the property's extra call shows at 100,000 nodes
            if resource.is_nvidias:
                sightings.append(node.sighting(resource))
            else:
                of_others[index] = node.name
    return Read(sightings, passed_over(list(of_others.values())))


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
        is_others = _is_another_makers(type, features if not from_features else "")
        resources.append(
            Resource(type, count, models.only_one(choices), not is_others, bool(re.search(_MIG_PROFILE, type)))
        )
    return tuple(resources)


def _is_another_makers(type: str, features: str) -> bool:
    """Among the features, amd and intel are the processor's."""
    return bool(re.match("(?i)amd|intel", type) or re.search(_OF_OTHERS, type or features))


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
    matches = (re.fullmatch(_CAPABILITY_FEATURE, word) for word in words)
    stated = [match["number"].replace("_", ".") for match in matches if match]
    # A rack may be called a2 or m4, and a processor 6000.
    lettered = (word for word in words if not word.isdecimal())
    telling = [word for word in lettered if len(word) > 2 or word.lower() in ("t4", "l4")]
    named = [choices for word in telling if (choices := models.candidates(word))]
    named.sort(key=len)
    if stated:
        exact = [gpu for number in stated if (gpu := identified("", number))]
        agreeing = [gpu for choices in named for gpu in choices if models.only_one([gpu, *exact])]
        return [*agreeing, *exact]
    capabilities = [{gpu.capability for gpu in choices} for choices in named]
    allowed = set.intersection(*capabilities) if named else set()
    return [gpu for choices in named for gpu in choices if gpu.capability in allowed]

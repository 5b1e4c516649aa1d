"""The nodes of a Kubernetes cluster, by the labels that NVIDIA's feature discovery and the clouds give them."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any

from ..cuda import models
from ..diagnostics import ArchselError, Remedy
from ..text import listed
from . import client
from .model import Read, Sighting, driver_in, identified, passed_over

LISTING = ("kubectl", "get", "nodes", "-o", "json")

_NVIDIA = "nvidia.com/"
_OF_OTHERS = r"amd\.com/|gpu\.intel\.com/|habana\.ai/"
_NETWORK = r"(?i)hostdev|sriov|roce|rdma|mlnx|mellanox|nic|^ib|_ib|vf"  # NVIDIA makes network cards too
_UNITS = {"": 1, "m": 0.001, "k": 10**3, "M": 10**6, "G": 10**9, "Ki": 1 << 10, "Mi": 1 << 20, "Gi": 1 << 30}
_MODEL_LABELS = (
    "nvidia.com/gpu.product",
    "cloud.google.com/gke-accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "eks.amazonaws.com/instance-gpu-name",
    "karpenter.azure.com/sku-gpu-name",
    "k8s.amazonaws.com/accelerator",
)
_MAKER_LABELS = (
    "karpenter.k8s.aws/instance-gpu-manufacturer",
    "eks.amazonaws.com/instance-gpu-manufacturer",
    "karpenter.azure.com/sku-gpu-manufacturer",
)
_PRESENT_LABELS = {
    "nvidia.com/gpu.present": "true",
    "feature.node.kubernetes.io/pci-10de.present": "true",
    "cloud.google.com/gke-gpu": "true",
    "kubernetes.azure.com/accelerator": "nvidia",
    "accelerator": "nvidia",
}
_WATCHED = {*_MODEL_LABELS, *_MAKER_LABELS, *_PRESENT_LABELS, "nvidia.com/gpu.compute.major"}


def ask() -> Read:
    output = client.ask(LISTING)
    start = re.search(r"^\{", output, re.M)  # warnings may come before it, or after
    return read("kubectl", output[start.start() if start else 0 :], is_whole=False)


def read(source: str, text: str, is_whole: bool = True) -> Read:
    try:
        document = json.loads(text) if is_whole else json.JSONDecoder().raw_decode(text)[0]
        nodes = [document] if document.get("kind") == "Node" else document["items"]
        if others := {node.get("kind", "Node") for node in nodes} - {"Node"}:
            raise ValueError(f"it lists {listed(sorted(others))}")
        found = [_sighting(node) for node in nodes]
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        help = Remedy.of("save the output of this", LISTING)
        raise ArchselError("faulty-file", f"{source} is no list of Kubernetes nodes ({error})", help) from None
    if not nodes:
        doubt = "a kubectl without the right to list nodes prints an empty list too"
        raise ArchselError("no-gpu", f"{source} has no node with an NVIDIA GPU", doubt)
    foreign = [each for each in found if isinstance(each, str)]
    return Read([each for each in found if isinstance(each, Sighting)], passed_over(foreign))


def _sighting(node: Mapping[str, Any]) -> Sighting | str | None:
    """The name alone for a node with another maker's GPUs, and None for one with none."""
    metadata = node["metadata"]
    name, labels = str(metadata["name"]), metadata.get("labels") or {}
    capacity = (node.get("status") or {}).get("capacity") or {}
    offered = {key: _quantity(str(count)) for key, count in capacity.items() if _maker(key) == "nvidia"}
    if not offered:
        told = {key: labels[key] for key in _WATCHED.intersection(labels)}
        makers = {told.get(key, "nvidia") for key in _MAKER_LABELS}
        if makers != {"nvidia"} or "other" in map(_maker, capacity):
            return name
        if all(value != _PRESENT_LABELS.get(key, value) for key, value in told.items()):
            return None
    model = _model(labels, offered)
    major, minor = labels.get("nvidia.com/gpu.compute.major"), labels.get("nvidia.com/gpu.compute.minor")
    text = model or labels.get("node.kubernetes.io/instance-type", "no label names the model")
    cards = _quantity(labels.get("nvidia.com/gpu.count") or "0")
    are_slices = "-MIG-" in model or (not cards and any("/mig-" in key for key in offered))
    driver = driver_in(_driver(labels, metadata.get("annotations") or {}))
    count = cards or sum(offered.values()) or 1
    return Sighting(name, text, identified(model, f"{major}.{minor}"), driver, count, are_slices)


def _model(labels: Mapping[str, str], resources: Iterable[str]) -> str:
    """From a label, or else from a resource that was renamed for it."""
    for key in _MODEL_LABELS:
        if labels.get(key):
            return labels[key]
    names = (resource.partition("/")[2] for resource in resources)
    return next(filter(models.candidates, names), "")


@cache
def _maker(resource: str) -> str:
    """A cluster may rename NVIDIA's resource, or share GPUs under a scheduler's own. Empty for what is no GPU."""
    if re.match(_OF_OTHERS, resource):
        return "other"
    if resource.startswith(_NVIDIA):
        return "" if re.search(_NETWORK, resource.removeprefix(_NVIDIA)) else "nvidia"
    return "nvidia" if re.search("/.*(?:gpu|cuda)", resource) else ""


@cache
def _quantity(text: str) -> int:
    digits = text.rstrip("".join(_UNITS))
    return int(float(digits) * _UNITS[text[len(digits) :]])


def _driver(labels: Mapping[str, str], annotations: Mapping[str, str]) -> str:
    full = labels.get("nvidia.com/cuda.driver-version.full") or annotations.get(
        "cloud.google.com/cuda.driver-version.full"
    )
    return full or ".".join(
        filter(None, (labels.get(f"nvidia.com/cuda.driver.{part}") for part in ("major", "minor", "rev")))
    )

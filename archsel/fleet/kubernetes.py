"""The nodes of a Kubernetes cluster, by the labels that NVIDIA's feature discovery and the clouds give them."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any

from ..diagnostics import ArchselError, Remedy, note
from ..text import listed
from . import client
from .model import Read, Sighting, driver_in, identified

LISTING = ("kubectl", "get", "nodes", "-o", "json")

_NVIDIA = "nvidia.com/"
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
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError) as error:
        help = Remedy.of("save the output of this", LISTING)
        raise ArchselError("faulty-file", f"{source} is no list of Kubernetes nodes ({error})", help) from None
    foreign = [each for each in found if isinstance(each, str)]
    notes = [note("other-gpu", f"passed over {listed(foreign)}, whose GPUs are not NVIDIA's")] if foreign else []
    return Read([each for each in found if isinstance(each, Sighting)], notes)


def _sighting(node: Mapping[str, Any]) -> Sighting | str | None:
    """The name alone for a node with another maker's GPUs, and None for one with none."""
    metadata = node["metadata"]
    name, labels = str(metadata["name"]), metadata.get("labels") or {}
    capacity = (node.get("status") or {}).get("capacity") or {}
    offered = [
        int(count) for key, count in capacity.items() if key.startswith(_NVIDIA) and ("gpu" in key or "mig" in key)
    ]
    told = {key: labels[key] for key in _WATCHED.intersection(labels)}
    if not offered and ("amd.com/gpu" in capacity or any(told.get(key, "nvidia") != "nvidia" for key in _MAKER_LABELS)):
        return name
    if not offered and all(value != _PRESENT_LABELS.get(key, value) for key, value in told.items()):
        return None
    model = next((told[key] for key in _MODEL_LABELS if key in told), "")
    major, minor = labels.get("nvidia.com/gpu.compute.major"), labels.get("nvidia.com/gpu.compute.minor")
    gpu = identified(model, f"{major}.{minor}")
    text = model or labels.get("node.kubernetes.io/instance-type", "no label names the model")
    count = int(labels.get("nvidia.com/gpu.count") or 0) or sum(offered) or 1
    return Sighting(name, text, gpu, driver_in(_driver(labels, metadata.get("annotations") or {})), count)


def _driver(labels: Mapping[str, str], annotations: Mapping[str, str]) -> str:
    full = labels.get("nvidia.com/cuda.driver-version.full") or annotations.get(
        "cloud.google.com/cuda.driver-version.full"
    )
    return full or ".".join(
        filter(None, (labels.get(f"nvidia.com/cuda.driver.{part}") for part in ("major", "minor", "rev")))
    )

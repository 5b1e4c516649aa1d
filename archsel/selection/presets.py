"""Finds a preset by its name: a file, or the torch that is installed here."""

from __future__ import annotations

import os

from ..config import preset
from ..config.preset import ANY_TOOLKIT, INSTALLED_TORCH, Listing, Preset
from ..cuda.targets import Toolkit, version_text
from ..diagnostics import ArchselError, Span
from ..plan.formats import spec_text
from ..pyenv import torch
from ..spec.expand import Loaded, needs_toolkit
from ..spec.grammar import parse


def find(name: str, span: Span | None = None, folder: str = "", toolkit: Toolkit | None = None) -> Preset:
    if name.lower() != INSTALLED_TORCH:
        return preset.load(name, span, folder, toolkit)
    found = torch.installed(or_active=True)
    spec = parse(found.gencode_flags(), f"preset:{INSTALLED_TORCH}")
    targets = (target for token in spec.tokens for target in token.targets)
    listing = Listing(ANY_TOOLKIT, None, spec_text(targets), spec)
    description = f"The targets of torch {found.version}"
    return Preset(INSTALLED_TORCH, description, str(found.folder), [listing], str(found.folder / "version.py"))


def list_for(name: str, span: Span, toolkit: Toolkit | None, folder: str) -> Loaded:
    """The first list that matches the toolkit."""
    found = find(name, span, folder, toolkit)
    for listing in found.lists:
        if listing.applies and not toolkit:
            raise needs_toolkit(f"preset:{name}", span)
        if not listing.applies or (toolkit and listing.applies(version_text(toolkit.release))):
            return Loaded(listing.spec, os.path.realpath(found.path), os.path.dirname(found.path))
    has = "; ".join(listing.toolkits for listing in found.lists)
    message = f"preset:{name} has no list for {toolkit}"
    raise ArchselError("preset-lacks-toolkit", message, f"it has lists for CUDA {has}", span)

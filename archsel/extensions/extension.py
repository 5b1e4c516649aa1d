"""What both extension classes take, and the targets of each source that follow from it."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from setuptools import Extension
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

from ..binary.sniff import matches
from ..diagnostics import MISSPELT, ArchselError, Diagnostic, nearest_word, note
from ..host.files import write_if_changed
from ..plan.formats import nvcc_flags
from ..plan.picks import merged
from ..plan.plan import Plan
from ..probe import cub
from ..selection.plans import Selection, make_plan, selection_of
from ..spec.numbers import SpecArgument
from ..text import listed, names, quoted
from .defines import skipped_macro


class Choice(NamedTuple):
    """An extension's own arguments. They are resolved only when it is built, so an sdist needs no toolkit."""

    selection: Selection
    plan: Plan | None
    subset: SpecArgument
    subsets: Mapping[str, SpecArgument]
    cub_namespace: str | None


class Resolved(NamedTuple):
    plan: Plan
    sources: dict[str, Plan]  # each .cu source that is built
    skipped: list[str]
    notes: list[Diagnostic]

    @property
    def link_flags(self) -> list[str]:
        targets = (target for plan in self.sources.values() for target in plan.targets)
        return nvcc_flags(merged(targets))

    @property
    def macros(self) -> list[tuple[str, str | None]]:
        return [(skipped_macro(source), "1") for source in self.skipped]


def take_choice(
    name: str,
    sources: Sequence[str],
    options: dict[str, Any],
    plan: Plan | None,
    subset: SpecArgument,
    subsets: Mapping[str, SpecArgument] | None,
    cub_namespace: str | None,
) -> Choice:
    """Removes the arguments of `select` from `options`."""
    selection = {key: options.pop(key) for key in Selection._fields if key in options}
    if plan is not None and selection:
        raise ArchselError("bad-argument", f"{name} has a plan, so it cannot also take {', '.join(selection)}")
    for pattern in subsets or ():
        if not any(matches(source, [pattern]) for source in cuda_sources(sources)):
            message = f"the pattern {quoted(pattern)} in subsets matches no .cu source of {name}"
            raise ArchselError("bad-argument", message, f"they are {listed(cuda_sources(sources)) or 'none'}")
    return Choice(selection_of(selection), plan, subset, subsets or {}, cub_namespace)


def refuse_unknown(what: str, unknown: Iterable[str]) -> None:
    """Extension only warns of a misspelt argument, and pip hides warnings."""
    if words := ", ".join(sorted(unknown)):
        raise ArchselError("bad-argument", f"{what} does not know {words}")


def refuse_misspelt(what: str, unknown: Iterable[str]) -> None:
    """Refuse a word that is nearly one of archsel's arguments. Projects pass PyTorch other words that it ignores."""
    for word in sorted(unknown):
        if meant := nearest_word(word, {*Selection._fields, *Choice._fields} - {"selection"}, MISSPELT):
            raise ArchselError("bad-argument", f"{what} does not know {word}", f"did you mean {meant}?")


def cuda_sources(sources: Iterable[str | os.PathLike[str]]) -> list[str]:
    return [os.fspath(source) for source in sources if os.fspath(source).endswith(".cu")]


def resolve(choice: Choice, sources: Iterable[str | os.PathLike[str]]) -> Resolved:
    whole = make_plan(choice.selection) if choice.plan is None else choice.plan
    plan = whole if choice.subset is None else whole.subset(choice.subset)
    narrowed = {pattern: plan.subset(spec) for pattern, spec in choice.subsets.items()}
    plans = {
        source: next((part for pattern, part in narrowed.items() if matches(source, [pattern])), plan)
        for source in cuda_sources(sources)
    }
    built = {source: part for source, part in plans.items() if part}
    skipped = [source for source in plans if source not in built]
    if not plan or (skipped and not built):
        raise ArchselError(
            "empty-plan", f"it has code for none of {names(whole.targets)}", "optional=True skips it then"
        )
    notes = [remark for part in (plan, *filter(None, narrowed.values())) for remark in part.notes]
    if skipped:
        notes.append(note("skipped-source", f"left out {listed(skipped)}, with code for none of {names(plan.targets)}"))
    return Resolved(plan, built, skipped, list(dict.fromkeys(notes)))


def say(command: build_ext, things: Iterable[object]) -> None:
    """`announce` takes other levels before setuptools 65.6."""
    for thing in filter(None, things) if getattr(command, "verbose", True) else ():
        print(thing, flush=True)


@contextmanager
def failing_cleanly(command: build_ext, ext: Extension, choice: Choice) -> Iterator[None]:
    """Leaves no stale module. With a subset, `optional` is for an empty one, and hides no other error."""
    try:
        yield
    except Exception as error:
        for inplace in (
            not command.inplace,
            command.inplace,
        ):  # setuptools builds in one place, and copies to the other
            command.inplace = inplace
            Path(command.get_ext_fullpath(ext.name)).unlink(missing_ok=True)
        is_expected = isinstance(error, ArchselError) and error.code in ("empty-plan", "no-nvcc")
        if (choice.subset is not None or choice.subsets) and not is_expected:
            ext.optional = False
        if isinstance(error, ArchselError):
            raise CompileError(f"{ext.name}: {error}") from None  # setuptools shows this kind with no traceback
        raise


def cub_flags(choice: Choice, nvcc: str, include_dirs: Iterable[str], folder: Path) -> list[str]:
    """The flags that wrap CUB, so that `cub::` and `NAME::cub::` both work. It writes their header into `folder`."""
    if choice.cub_namespace is None:
        return []
    found = cub.find(nvcc, filter(os.path.isdir, include_dirs))
    header = folder / "wrap_cub.h"
    defines, text = cub.wrapping(found, choice.cub_namespace)
    write_if_changed(header, text)
    return [*defines, f"--pre-include={header}".replace(",", r"\,")]  # nvcc splits its values at commas

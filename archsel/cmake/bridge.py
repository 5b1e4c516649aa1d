"""Answers Archsel.cmake: KEY=VALUE arguments in, one JSON object of strings out."""

from __future__ import annotations

import json
import os
import sys
from collections.abc import Iterable
from pathlib import Path

from ..calls.edit import Remover
from ..calls.nvcc import TARGET_FLAGS, NvccCall
from ..cuda.targets import Toolkit
from ..diagnostics import ArchselError, Cure, Diagnostic, Remedy, one_of, warning, worded, worded_errors
from ..extensions.defines import skipped_macro
from ..host import environment
from ..plan import formats
from ..plan.picks import merged
from ..plan.plan import Plan, preset_files, spelled
from ..selection.plans import Selection, make_plan
from ..standin.files import read_text
from ..text import names
from ..toolchain import layout, nvcc

Arguments = dict[str, str]

_FRONT = {Cure.DROP: "add DROP_UNSUPPORTED", Cure.NVCC: "set CMAKE_CUDA_COMPILER", Cure.FORMAT: "use FORMAT nvcc"}
_CACHED = "CMAKE_CUDA_ARCHITECTURES"


def main() -> None:
    pairs = (argument.partition("=") for argument in sys.argv[1:])
    arguments = {key: value for key, _, value in pairs if value}
    try:
        with worded_errors(_FRONT):
            print(json.dumps(_QUESTIONS[arguments["ASK"]](arguments)))
    except ArchselError as error:
        sys.exit(str(error))


def _select(arguments: Arguments) -> Arguments:
    _restore_environment(arguments)
    notes = _variables_from_cmake(arguments)
    compiler = nvcc.require(arguments.get("COMPILER") or arguments.get("FOUND"))
    given, spec = _given(arguments, nvcc.ask(compiler)[0]), arguments.get("SPEC")
    selection = Selection(
        spec or given,
        dialect="cmake" if given and not spec else arguments.get("DIALECT"),
        default=arguments.get("INHERITED") or arguments.get("DEFAULT"),
        variable=arguments.get("VARIABLE"),
        minimum=arguments.get("MINIMUM"),
        prefer=arguments.get("PREFER"),
        fallback=arguments.get("FALLBACK", "All"),
        drop_unsupported="DROP_UNSUPPORTED" in arguments,
        ambient="NO_AMBIENT" not in arguments,
        ptx=arguments.get("PTX"),
        nvcc=compiler.path,
    )
    plan = make_plan(selection)
    format = one_of(arguments.get("FORMAT", "cmake"), formats.FORMATS, "format")
    text, changes = spelled(plan, format)
    if format == "cmake":
        _check_cmake(plan, arguments["CMAKE"])
    program = layout.repaired(compiler.path, Path(arguments["TREE"])) if "TREE" in arguments else compiler.path
    inherited = plan.source == environment.DEFAULT and "INHERITED" in arguments
    source = "the parent project" if inherited else plan.source
    overruled = _overruled(arguments) if given else ()
    return {
        "architectures": text,
        "capabilities": ";".join(map(str, plan.capabilities)),
        "compiler": Path(program).as_posix(),
        "compiler_flags": "".join(os.environ.get("CUDACXX", "").partition(" -")[1:]),
        "toolkit": str(plan.toolkit),
        "source": _CACHED if given and not spec else source,
        "files": ";".join(Path(file).as_posix() for file in preset_files(plan)),
        **_said([*notes, *plan.notes, *changes, *overruled]),
    }


def _restore_environment(arguments: Arguments) -> None:
    """Set the variables that the last configure run had, and a build tool's shell lacks."""
    for key, value in arguments.items():
        if key.startswith("KEPT_"):
            os.environ.setdefault(key.removeprefix("KEPT_"), value)


def _variables_from_cmake(arguments: Arguments) -> list[Diagnostic]:
    """A -D variable beats the environment's, but it outlives the command that set it."""
    notes = []
    ignored = set(environment.SPEC_VARIABLES) - {arguments.get("VARIABLE")} if "NO_AMBIENT" in arguments else set()
    for key, value in arguments.items():
        if (name := key.removeprefix("ENV_")) == key:
            continue
        outside = os.environ.get(name, "")
        if outside.strip() and outside.replace(";", " ").split() != value.split() and name not in ignored:
            message = f"CMake's variable {name} ({value}) overrules the environment's ({outside})"
            notes.append(warning("cmake-cache", message, _uncaching(name, arguments)))
        os.environ[name] = value
    # So can a cached variable that merely comes first in the order.
    order = [name for name in (arguments.get("VARIABLE"), *environment.SPEC_VARIABLES) if name and name not in ignored]
    first, *others = [name for name in order if os.environ.get(name, "").strip()] or [""]
    if f"ENV_{first}" in arguments and first != arguments.get("VARIABLE") and others:
        notes.append(
            warning("cmake-cache", f"CMake's variable {first} overrules {others[0]}", _uncaching(first, arguments))
        )
    return notes


def _uncaching(name: str, arguments: Arguments) -> Remedy:
    return Remedy.of("remove it from the cache", ["cmake", "-U", name, arguments["BUILD"]])


def _given(arguments: Arguments, toolkit: Toolkit) -> str | None:
    """What someone chose through CMake's own variables. Enabling CUDA also caches a list, which nobody chose."""
    value = arguments.get("ARCHITECTURES")
    if "BY_CMAKE" in arguments:
        is_default = value == ("75" if toolkit.release >= (13, 0) else "52")
        if is_default or (value or "").split() == os.environ.get("CUDAARCHS", "").replace(";", " ").split():
            return None
    if "COPIED" in arguments and _variables_in_use(arguments):  # from an earlier run's CUDAARCHS
        return None
    if "OFF" in arguments:  # which tells CMake that the flags hold the targets
        call = NvccCall.read([], read_text, before=arguments.get("FLAGS", ""))
        return names(formats.nvcc_flags(call.targets(toolkit))) or None
    return value


def _variables_in_use(arguments: Arguments) -> list[str]:
    """Those that are set, of the ones that this project takes its spec from."""
    shared = () if "NO_AMBIENT" in arguments else environment.SPEC_VARIABLES
    return list(filter(os.environ.get, [arguments.get("VARIABLE", ""), *shared]))


def _overruled(arguments: Arguments) -> list[Diagnostic]:
    """The cache outlives the command that filled it, so it must not win or lose unseen."""
    help = _uncaching(_CACHED, arguments)
    if "SPEC" in arguments:
        return [warning("cmake-cache", f"the project's SPEC overrules {_CACHED}", help)]
    if losers := _variables_in_use(arguments):
        return [warning("cmake-cache", f"{_CACHED} overrules {name}", help) for name in losers]
    return [warning("cmake-cache", f"{_CACHED} is left from an earlier run", help)] if "BY_CMAKE" in arguments else []


def _plan_of(architectures: str, arguments: Arguments) -> Plan:
    return make_plan(Selection(architectures, dialect="cmake", nvcc=arguments["COMPILER"], ambient=False))


def _subset(arguments: Arguments) -> Arguments:
    whole = _plan_of(arguments["ARCHITECTURES"], arguments)
    plan = whole.subset(arguments["SUBSET"])
    _check_cmake(plan, arguments["CMAKE"])
    sources = [value for key, value in arguments.items() if key.startswith("SOURCE_")]
    return {
        "architectures": plan.format("cmake") if plan else "",
        "macros": ";".join(map(skipped_macro, sources)),
        **_said(remark for remark in plan.notes if remark not in whole.notes),
    }


def _flags(arguments: Arguments) -> Arguments:
    return {"flags": ";".join(formats.nvcc_flags(merged(_plan_of(arguments["ARCHITECTURES"], arguments).targets)))}


def _without_targets(arguments: Arguments) -> Arguments:
    return {"flags": Remover(NvccCall.grammar, TARGET_FLAGS).from_text(arguments.get("FLAGS", ""))}


_QUESTIONS = {"select": _select, "subset": _subset, "flags": _flags, "without-targets": _without_targets}


def _said(notes: Iterable[Diagnostic]) -> Arguments:
    notes = worded(notes, _FRONT)
    return {kind: "\n".join(str(n) for n in notes if n.severity == kind) for kind in ("note", "warning")}


def _check_cmake(plan: Plan, version: str) -> None:
    number = tuple(map(int, version.split(".")))
    family = [target for target in plan.targets if target.arch.suffix == "f"]
    if family and (number < (3, 31, 8) or (4, 0, 0) <= number < (4, 0, 2)):
        help = "use CMake 3.31.8, or 4.0.2 or newer (pip install cmake), or a plain or a target"
        raise ArchselError("old-cmake", f"CMake {version} cannot express the family target {family[0]}", help)

"""Answers Archsel.cmake: KEY=VALUE arguments in, one JSON object out."""

from __future__ import annotations

import json
import os
import sys
from pathlib import Path

from ..build import tree
from ..diagnostics import ArchselError, Diagnostic, warning
from ..host import environment, nvcc
from ..plan.plan import Plan
from ..selection.plans import Selection, make_plan


def main() -> None:
    arguments = {key: value for key, _, value in (argument.partition("=") for argument in sys.argv[1:]) if value}
    try:
        print(json.dumps(_answer(arguments)))
    except ArchselError as error:
        sys.exit(str(error))


def _answer(arguments: dict[str, str]) -> dict[str, str]:
    os.environ.update({key.removeprefix("ENV_"): value for key, value in arguments.items() if key.startswith("ENV_")})
    given, spec = arguments.get("ARCHITECTURES"), arguments.get("SPEC")
    compiler = nvcc.require(arguments.get("COMPILER")).path
    plan = make_plan(
        Selection(
            spec or given,
            dialect="cmake" if given and not spec else arguments.get("DIALECT"),
            default=arguments.get("DEFAULT"),
            variable=arguments.get("VARIABLE"),
            minimum=arguments.get("MINIMUM"),
            prefer=arguments.get("PREFER"),
            fallback=arguments.get("FALLBACK", "All"),
            drop_unsupported="DROP_UNSUPPORTED" in arguments,
            nvcc=compiler,
        )
    )
    if "SUBSET" in arguments:
        whole, plan = plan, plan.subset(arguments["SUBSET"])
        notes = [remark for remark in plan.notes if remark not in whole.notes]
    else:
        notes = [*plan.notes, *_overruled(arguments)]
    _check_cmake(plan, arguments["CMAKE"])
    if "TREE" in arguments and "COMPILER" not in arguments:
        compiler = tree.repaired(compiler, Path(arguments["TREE"]))
    return {
        "architectures": plan.format("cmake") if plan else "",
        "compiler": Path(compiler).as_posix(),
        "toolkit": str(plan.toolkit),
        "source": "CMAKE_CUDA_ARCHITECTURES" if given and not spec else plan.source,
        **{kind: "\n".join(str(n) for n in notes if n.severity == kind) for kind in ("note", "warning")},
    }


def _overruled(arguments: dict[str, str]) -> list[Diagnostic]:
    """The cache outlives the command that filled it, so it must not win or lose unseen."""
    if "ARCHITECTURES" not in arguments:
        return []
    help = "remove it with cmake -U CMAKE_CUDA_ARCHITECTURES"
    if "SPEC" in arguments:
        return [warning("cmake-cache", "the project's SPEC overrules CMAKE_CUDA_ARCHITECTURES", help)]
    variables = filter(os.environ.get, [arguments.get("VARIABLE", ""), *environment.SPEC_VARIABLES])
    return [warning("cmake-cache", f"CMAKE_CUDA_ARCHITECTURES overrules {name}", help) for name in variables]


def _check_cmake(plan: Plan, version: str) -> None:
    number = tuple(map(int, version.split(".")))
    family = [target for target in plan.targets if target.arch.suffix == "f"]
    if family and (number < (3, 31, 8) or (4, 0, 0) <= number < (4, 0, 2)):
        help = "use CMake 3.31.8, or 4.0.2 or newer (pip install cmake), or a plain or a target"
        raise ArchselError("old-cmake", f"CMake {version} cannot express the family target {family[0]}", help)

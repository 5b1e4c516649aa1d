"""PyTorch's extension classes, with archsel choosing the targets. Changing the import is the whole port."""

from __future__ import annotations

import copy
import os
import shlex
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch.version
from setuptools import Extension
from torch.utils import cpp_extension

from .calls.edit import Remover
from .calls.nvcc import TARGET_FLAGS, NvccCall
from .diagnostics import ArchselError, Diagnostic, warning
from .extensions import extension
from .extensions.extension import Choice, Resolved
from .plan.plan import Plan
from .process import children
from .pyenv import torch as torch_files
from .spec.numbers import SpecArgument
from .standin.files import read_text
from .text import names
from .toolchain import compiler
from .toolchain.torch import check_match, nvcc_for

__all__ = ["BuildExtension", "CUDAExtension"]

_TORCHS_OWN = ("dlink", "dlink_libraries", "py_limited_api")


def CUDAExtension(
    name: str,
    sources: Sequence[str | os.PathLike[str]],
    *args: Any,
    plan: Plan | None = None,
    subset: SpecArgument = None,
    subsets: Mapping[str, SpecArgument] | None = None,
    cub_namespace: str | None = None,
    **options: Any,
) -> Extension:
    """PyTorch's CUDAExtension. It also takes what `archsel.setuptools.CudaExtension` does."""
    paths = [os.fspath(source) for source in sources]
    choice = extension.take_choice(name, paths, options, plan, subset, subsets, cub_namespace)
    made: Extension = cpp_extension.CUDAExtension(name, paths, *args, **options)
    if torch.version.hip:
        return made
    unknown = set(options) - {*vars(made), *_TORCHS_OWN}
    extension.refuse_misspelt("CUDAExtension", unknown)
    return _Extension(made, choice, unknown)


class _Extension(Extension):
    def __init__(self, made: Extension, choice: Choice, unknown: set[str]) -> None:
        vars(self).update(vars(made))
        self.choice, self.unknown = choice, unknown


class BuildExtension(cpp_extension.BuildExtension):  # type: ignore[misc,unused-ignore]
    """PyTorch's BuildExtension. It calls PyTorch's compiler once for each group of sources with the same targets."""

    def build_extension(self, ext: Extension) -> None:
        if not isinstance(ext, _Extension):
            super().build_extension(ext)
            return
        with extension.failing_cleanly(self, ext, ext.choice):
            self._build(ext)

    def _build(self, ext: _Extension) -> None:
        nvcc = self._nvcc()
        choice = ext.choice._replace(selection=ext.choice.selection._replace(nvcc=ext.choice.selection.nvcc or nvcc))
        resolved = extension.resolve(choice, ext.sources)
        if resolved.plan.toolkit:
            check_match(torch_files.installed(), resolved.plan.toolkit, nvcc)
        arguments, notes = _arguments(ext, resolved)
        folder = Path(self.build_temp, ext.name).absolute()  # torch's ninja runs in another folder
        arguments["nvcc"] += extension.cub_flags(choice, nvcc, ext.include_dirs, folder)
        extension.say(self, [*resolved.notes, *notes])
        built = copy.copy(ext)
        built.sources = [source for source in ext.sources if source not in resolved.skipped]
        built.define_macros = [*ext.define_macros, *resolved.macros]
        built.extra_compile_args = arguments  # type: ignore[assignment]
        # A builder of its own, since setuptools may build several extensions at once.
        builder = copy.copy(self)
        builder.compiler = copy.copy(self.compiler)
        builder.compiler.compile = lambda sources, **options: self._compile(resolved, nvcc, ext.name, sources, options)
        builder.force = True  # ninja then decides by each command; setuptools would go by dates alone
        super(BuildExtension, builder).build_extension(built)

    def _nvcc(self) -> str:
        home = cpp_extension.CUDA_HOME
        if not (found := nvcc_for(home, self.use_ninja)):
            raise ArchselError("no-nvcc", f"torch finds no nvcc in {home or 'any folder'}", "set CUDA_HOME")
        return found

    def _compile(
        self, resolved: Resolved, nvcc: str, name: str, sources: list[str], options: dict[str, Any]
    ) -> list[str]:
        arguments = dict(options["extra_postargs"])
        link = arguments.pop("nvcc_dlink", None)
        groups: dict[tuple[str, ...], list[str]] = {}
        for source in sources:
            plan = resolved.sources.get(source) or next(iter(resolved.sources.values()), resolved.plan)
            groups.setdefault(tuple(plan.flags()), []).append(source)
        folder = Path(options["output_dir"], name)  # two extensions may build one source for different targets
        compile: Callable[..., list[str]] = self.compiler.compile
        objects = []
        for index, (flags, members) in enumerate(groups.items()):
            own = copy.deepcopy(arguments) | {"nvcc": [*arguments["nvcc"], *flags]}
            objects += compile(members, **options | {"output_dir": str(folder / str(index)), "extra_postargs": own})
        if link is not None:
            objects.append(self._device_link([nvcc, *objects, *link, *resolved.link_flags], folder / "dlink.o"))
        return objects

    def _device_link(self, command: list[str], output: Path) -> str:
        """PyTorch's own would see one group only."""
        if os.name != "nt":
            command += ["-Xcompiler=-fPIC", *(["-ccbin", os.environ["CC"]] if os.environ.get("CC") else [])]
        command += ["-o", str(output)]
        outcome = children.run(command, compiler.BUILD_TIMEOUT)
        extension.say(self, [shlex.join(command), outcome.output])
        if outcome.failure:
            raise compiler.compile_error(outcome, command)
        return str(output)


def _arguments(ext: _Extension, resolved: Resolved) -> tuple[dict[str, list[str]], list[Diagnostic]]:
    """For each tool, without any targets that the project wrote in."""
    given: Any = ext.extra_compile_args
    by_tool = given if isinstance(given, dict) else {"cxx": given, "nvcc": given}
    arguments = {tool: list(words) for tool, words in by_tool.items()}
    notes = (
        [warning("bad-argument", f"CUDAExtension does not know {names(sorted(ext.unknown))}")] if ext.unknown else []
    )
    for tool in {"nvcc", "nvcc_dlink"}.intersection(arguments):
        kept = Remover(NvccCall.grammar, TARGET_FLAGS).from_words(arguments[tool])
        if kept != arguments[tool]:
            _refuse_lost_features(arguments[tool], resolved)
            message = f"the targets in extra_compile_args gave way to {names(resolved.plan.targets)}"
            notes.append(warning("extra-targets", message, "move them to default= or subset="))
        arguments[tool] = kept
    return arguments, notes


def _refuse_lost_features(words: list[str], resolved: Resolved) -> None:
    """Raise if an `a` or `f` target in `words` would give way to plain code, in which its kernels may be empty."""
    if not resolved.plan.toolkit:
        return
    built = [target for plan in resolved.sources.values() for target in plan.targets]
    plain = {target.arch.number for target in built if not target.arch.suffix}
    specific = {target.arch.number for target in built if target.arch.suffix}
    for written in NvccCall.read(words, read_text).targets(resolved.plan.toolkit):
        arch = written.arch
        if arch.suffix and arch.number in plain - specific:
            message = f"extra_compile_args asks for {written}, and the plan has only plain code for that GPU"
            help = f'pass prefer="{arch.dotted}", or name the sources that need it in subsets='
            raise ArchselError("extra-targets", message, help)

"""Builds .cu sources into a Python extension, with no PyTorch."""

from __future__ import annotations

import copy
import hashlib
import inspect
import os
import re
import shlex
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from setuptools import Extension
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

from .api import cub_flags, select
from .diagnostics import ArchselError
from .host import compiler, nvcc
from .host.failures import compile_error
from .host.process import run
from .plan.plan import Plan
from .spec.numbers import SpecArgument

__all__ = ["BuildExt", "CudaExtension"]

_LOG_INFO = 20
_RELOCATABLE = re.compile(r"(?:^| )(?:-dc|--device-c|--?(?:rdc|relocatable-device-code)[= ]true)(?: |$)")


class CudaExtension(Extension):
    """An Extension whose sources may include .cu files.

    It takes the arguments of `archsel.select`, and resolves them only when it is built; or a ready `plan`.
    `extra_compile_args` is a list for the host compiler, or {"cxx": [...], "nvcc": [...]}.
    """

    def __init__(
        self,
        name: str,
        sources: Sequence[str | os.PathLike[str]],
        *,
        plan: Plan | None = None,
        subset: SpecArgument = None,
        cub_namespace: str | None = None,
        extra_compile_args: Sequence[str] | Mapping[str, Sequence[str]] = (),
        **options: Any,
    ) -> None:
        self._selection = {key: options.pop(key) for key in inspect.signature(select).parameters if key in options}
        if plan is not None and self._selection:
            raise ArchselError(
                "bad-argument", f"{name} has a plan, so it cannot also take {', '.join(self._selection)}"
            )
        by_tool = extra_compile_args if isinstance(extra_compile_args, Mapping) else {"cxx": extra_compile_args}
        # Extension only warns of a misspelt argument, and pip hides warnings.
        known = {*vars(Extension(name, [])), "py_limited_api"}
        if unknown := (set(options) - known) | (set(by_tool) - {"cxx", "nvcc"}):
            raise ArchselError("bad-argument", f"CudaExtension does not know {', '.join(sorted(unknown))}")
        options.setdefault("language", "c++")
        super().__init__(
            name, [os.fspath(source) for source in sources], extra_compile_args=list(by_tool.get("cxx", ())), **options
        )
        self._plan, self._subset, self._cub_namespace = plan, subset, cub_namespace
        self._nvcc_args = list(by_tool.get("nvcc", ()))

    def _resolved(self) -> Plan:
        plan = select(**self._selection) if self._plan is None else self._plan
        return plan if self._subset is None else plan.subset(self._subset)


class BuildExt(build_ext):
    """Compiles each CudaExtension's .cu sources with nvcc, and links cudart statically."""

    def build_extension(self, ext: Extension) -> None:
        try:
            super().build_extension(self._with_cuda_objects(ext) if isinstance(ext, CudaExtension) else ext)
        except ArchselError as error:
            Path(self.get_ext_fullpath(ext.name)).unlink(missing_ok=True)  # an optional one must not ship stale
            raise CompileError(f"{ext.name}: {error}") from None  # setuptools shows this kind with no traceback

    def _with_cuda_objects(self, ext: CudaExtension) -> Extension:
        plan = ext._resolved()
        program = nvcc.require(plan.toolkit.nvcc if plan.toolkit else None).path
        for remark in plan.notes:
            self.announce(str(remark), _LOG_INFO)
        flags = [*plan.flags(), "-Xcompiler=/MD" if sys.platform == "win32" else "-Xcompiler=-fPIC"]
        if ext._cub_namespace is not None:
            flags += cub_flags(ext._cub_namespace, program, filter(os.path.isdir, ext.include_dirs))
        flags += [f"-I{folder}" for folder in [*ext.include_dirs, *self.include_dirs]]
        flags += [f"-D{name}" if value is None else f"-D{name}={value}" for name, value in ext.define_macros]
        flags += [f"-U{name}" for name in ext.undef_macros]
        flags += ["-g" if self.debug else "-O3", *ext._nvcc_args]

        toolkit = compiler.folders(program)
        linked = copy.copy(ext)
        cuda_sources = [source for source in map(str, ext.sources) if source.endswith(".cu")]
        linked.sources = [source for source in ext.sources if source not in cuda_sources]
        objects = [self._object(ext, program, ["-c", *flags], [source]) for source in cuda_sources]
        if _RELOCATABLE.search(" ".join(flags)):
            libraries = [f"-L{folder}" for folder in toolkit.libraries]
            objects.append(self._object(ext, program, ["-dlink", *flags, *libraries], objects))
            linked.libraries = [*linked.libraries, "cudadevrt"]
        linked.extra_objects = [*objects, *ext.extra_objects]
        linked.depends = [*objects, *ext.depends]
        linked.include_dirs = [*ext.include_dirs, *toolkit.headers]
        linked.library_dirs = [*ext.library_dirs, *toolkit.libraries]
        # No wheel has an unversioned libcudart.so.
        system = [] if sys.platform == "win32" else ["rt", "dl", "pthread"]
        linked.libraries = [*linked.libraries, "cudart_static", *system]
        return linked

    def _object(self, ext: CudaExtension, program: str, flags: list[str], inputs: list[str]) -> str:
        """Runs nvcc, unless the last run had the same command and nothing that it read has changed."""
        name = f"{Path(inputs[0]).stem}-{hashlib.sha256(repr((flags[0], inputs)).encode()).hexdigest()[:8]}"
        output = Path(self.build_temp, ext.name, name + self.compiler.obj_extension)
        record, headers = output.with_suffix(".command"), output.with_suffix(".d")
        command = [program, *flags, *inputs, "-o", str(output), *(["-MD", "-MF", str(headers)] * (flags[0] == "-c"))]
        settings = [os.environ.get(name) for name in ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "NVCC_CCBIN")]
        state = ascii([command, settings, os.stat(program).st_mtime])
        read = [*inputs, *ext.depends, *_prerequisites(headers)]
        if self.force or not record.exists() or record.read_text() != state or _outdated(output, read):
            output.parent.mkdir(parents=True, exist_ok=True)
            record.unlink(missing_ok=True)
            Path(self.get_ext_fullpath(ext.name)).unlink(missing_ok=True)  # so that it is linked again
            self.announce(shlex.join(command), _LOG_INFO)
            outcome = run(command, compiler.BUILD_TIMEOUT)
            self.announce(outcome.output, _LOG_INFO)
            if outcome.failure:
                raise compile_error(outcome, command)
            record.write_text(state)
        return str(output)


def _prerequisites(rule: Path) -> list[str]:
    text = os.fsdecode(rule.read_bytes()).partition(" : ")[2] if rule.exists() else ""
    return [name.replace("\\ ", " ") for name in re.findall(r"(?:\\ |[^\s\\]|\\(?=\S))+", text)]


def _outdated(output: Path, inputs: list[str]) -> bool:
    try:
        return any(os.stat(name).st_mtime_ns >= output.stat().st_mtime_ns for name in inputs)
    except FileNotFoundError:
        return True

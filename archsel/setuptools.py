"""Builds .cu sources into a Python extension, with no PyTorch."""

from __future__ import annotations

import copy
import hashlib
import os
import re
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from setuptools import Extension
from setuptools.command.build_ext import build_ext

from .diagnostics import ArchselError
from .extensions import defines, extension
from .extensions.stamp import Stamp, prerequisites
from .host.files import write_if_changed
from .plan.plan import Plan
from .process import children
from .spec.numbers import SpecArgument
from .spec.options import FLAG_VARIABLES
from .standin.setting import SETTING_VARIABLE
from .toolchain import compiler, nvcc

__all__ = ["BuildExt", "CudaExtension"]

_RELOCATABLE = re.compile(r"(?:^| )(?:-dc|--device-c|--?(?:rdc|relocatable-device-code)[= ]true)(?: |$)")
_HOST_SOURCES = (".c", ".cc", ".cpp", ".cxx")
_SETTINGS = (*FLAG_VARIABLES, "NVCC_CCBIN", "CPATH", "CPLUS_INCLUDE_PATH", SETTING_VARIABLE)


class CudaExtension(Extension):
    """An Extension whose sources may include .cu files.

    It takes the arguments of `archsel.select`, and resolves them only when it is built; or a ready `plan`.
    `subset` narrows the targets of all its sources, and `subsets` those of the sources that match each pattern.
    `extra_compile_args` is a list for the host compiler, or {"cxx": [...], "nvcc": [...]}.
    """

    def __init__(
        self,
        name: str,
        sources: Sequence[str | os.PathLike[str]],
        *,
        plan: Plan | None = None,
        subset: SpecArgument = None,
        subsets: Mapping[str, SpecArgument] | None = None,
        cub_namespace: str | None = None,
        extra_compile_args: Sequence[str] | Mapping[str, Sequence[str]] = (),
        **options: Any,
    ) -> None:
        paths = [os.fspath(source) for source in sources]
        self._choice = extension.take_choice(name, paths, options, plan, subset, subsets, cub_namespace)
        by_tool = extra_compile_args if isinstance(extra_compile_args, Mapping) else {"cxx": extra_compile_args}
        known = {*vars(Extension(name, [])), "py_limited_api"}
        extension.refuse_unknown("CudaExtension", (set(options) - known) | (set(by_tool) - {"cxx", "nvcc"}))
        options.setdefault("language", "c++")
        super().__init__(name, list(paths), extra_compile_args=list(by_tool.get("cxx", ())), **options)
        self._nvcc_args = list(by_tool.get("nvcc", ()))


class BuildExt(build_ext):
    """Compiles each CudaExtension's .cu sources with nvcc, and links cudart statically."""

    def build_extension(self, ext: Extension) -> None:
        if not isinstance(ext, CudaExtension):
            return super().build_extension(ext)
        with extension.failing_cleanly(self, ext, ext._choice):
            self._build(ext)

    def _build(self, ext: CudaExtension) -> None:
        resolved = extension.resolve(ext._choice, ext.sources)
        extension.say(self, resolved.notes)
        program = nvcc.require(resolved.plan.toolkit.nvcc if resolved.plan.toolkit else None).path
        toolkit = compiler.folders(program)
        linked = copy.copy(ext)
        linked.define_macros = [*ext.define_macros, *resolved.macros]
        linked.include_dirs = [*ext.include_dirs, *toolkit.headers]
        flags = self._nvcc_flags(ext, linked, program)
        # A wrapper, such as ccache's, stays the same while the toolkit behind it changes.
        state = [toolkit.programs, children.run([program, "--version"]).output, *map(os.environ.get, _SETTINGS)]
        with_nvcc = partial(self._with_nvcc, ext, program, state)
        jobs = [partial(with_nvcc, ["-c", *plan.flags(), *flags], [path]) for path, plan in resolved.sources.items()]
        host_sources = [source for source in map(str, ext.sources) if source.endswith(_HOST_SOURCES)]
        jobs += [partial(self._with_host_compiler, linked, source) for source in host_sources]
        objects = children.in_parallel(jobs, _job_count(self.parallel))
        if resolved.sources and _RELOCATABLE.search(" ".join(flags)):
            link = ["-dlink", *resolved.link_flags, *flags, *(f"-L{folder}" for folder in toolkit.libraries)]
            objects.append(with_nvcc(link, objects[: len(resolved.sources)]))
            linked.libraries = [*linked.libraries, "cudadevrt"]
        linked.sources = [source for source in ext.sources if not str(source).endswith((".cu", *_HOST_SOURCES))]
        linked.extra_objects = [*objects, *ext.extra_objects]
        linked.library_dirs = [*ext.library_dirs, *toolkit.libraries]
        # No wheel has an unversioned libcudart.so.
        system = [] if sys.platform == "win32" else ["rt", "dl", "pthread"]
        linked.libraries = [*linked.libraries, "cudart_static", *system]
        self._link(linked)

    def _nvcc_flags(self, ext: CudaExtension, linked: Extension, program: str) -> list[str]:
        """All but the targets."""
        macros, header = defines.for_nvcc([*self.compiler.macros, *_macros(linked)])
        if header:
            write_if_changed(path := Path(self.build_temp, ext.name, "defines.h"), header)
            macros += ["--pre-include", str(path)]
        return [
            "-Xcompiler=/MD" if sys.platform == "win32" else "-Xcompiler=-fPIC",
            *extension.cub_flags(ext._choice, program, ext.include_dirs, Path(self.build_temp, ext.name)),
            *(f"-I{folder}" for folder in [*ext.include_dirs, *self.include_dirs]),
            *macros,
            "-g" if self.debug else "-O3",
            *ext._nvcc_args,
        ]

    def _with_nvcc(self, ext: Extension, program: str, state: object, flags: list[str], inputs: list[str]) -> str:
        output = self._folder(ext, flags[0], inputs) / f"{Path(inputs[0]).stem}{self.compiler.obj_extension}"
        rule = output.with_suffix(".d")
        command = [
            program,
            *flags,
            *inputs,
            "-o",
            str(output),
            *(["-MD", "-MF", str(rule)] if flags[0] == "-c" else []),
        ]

        def compile() -> None:
            extension.say(self, [shlex.join(command)])
            outcome = children.run(command, compiler.BUILD_TIMEOUT)
            extension.say(self, [outcome.output])
            if outcome.failure:
                raise compiler.compile_error(outcome, command)

        self._unless_current(output, [command, state], compile, [*inputs, *ext.depends], rule)
        return str(output)

    def _with_host_compiler(self, ext: Extension, source: str) -> str:
        folder = self._folder(ext, "host", [source])
        (output,) = self.compiler.object_filenames([source], output_dir=str(folder))
        rule, is_gnu = folder / "headers.d", self.compiler.compiler_type != "msvc"
        options: dict[str, Any] = {
            "macros": _macros(ext),
            "include_dirs": ext.include_dirs,
            "debug": self.debug,
            "extra_postargs": [*ext.extra_compile_args, *(["-MD", "-MF", str(rule)] if is_gnu else [])],
        }
        compile = partial(self.compiler.compile, [source], str(folder), **options)
        if is_gnu:
            self._unless_current(Path(output), [options, self._host_state()], compile, [source, *ext.depends], rule)
        else:
            compile()  # MSVC writes no list of headers
        return str(output)

    def _link(self, ext: Extension) -> None:
        module = Path(self.get_ext_fullpath(ext.name))

        def link() -> None:
            module.unlink(missing_ok=True)  # else setuptools may take it for current
            super(BuildExt, self).build_extension(ext)

        settings = {name: value for name, value in vars(ext).items() if not name.startswith("_")}
        stamp_beside = self._folder(ext, "link", [str(module)]) / "module"
        inputs = [*ext.extra_objects, *map(str, ext.sources), *ext.depends]
        self._unless_current(module, [settings, self._host_state()], link, inputs, stamp_beside)

    def _unless_current(
        self, output: Path, command: object, make: Callable[[], object], inputs: Iterable[Any], rule: Path
    ) -> None:
        """`rule` is where the compiler lists the headers that it read."""
        stamp = Stamp(rule.with_suffix(".stamp"), command)
        if self.force or not stamp.holds():
            stamp.clear()
            make()
            stamp.write([str(output), *map(str, inputs), *prerequisites(rule)])

    def _host_state(self) -> object:
        names = "compiler_so compiler_so_cxx linker_so linker_so_cxx macros include_dirs libraries library_dirs objects"
        return [getattr(self.compiler, name, None) for name in names.split()], [*map(os.environ.get, _SETTINGS)]

    def _folder(self, ext: Extension, step: str, inputs: list[str]) -> Path:
        return Path(self.build_temp, ext.name, hashlib.sha256(ascii((step, inputs)).encode()).hexdigest()[:8])


def _macros(ext: Extension) -> list[Any]:
    return [*ext.define_macros, *((name,) for name in ext.undef_macros)]


def _job_count(parallel: int | bool | None) -> int:
    if text := os.environ.get("MAX_JOBS", "").strip():
        if not text.isdecimal():
            raise ArchselError("bad-argument", f"MAX_JOBS must be a whole number, not {text!r}")
        parallel = int(text)
    return parallel if parallel and parallel is not True else children.cores()

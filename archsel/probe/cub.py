"""Which CUB the compiler would pick, and how to wrap it in a namespace."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from ..cuda import catalog
from ..cuda.targets import Toolkit
from ..diagnostics import ArchselError, Cure, Diagnostic, Remedy, Span, warning
from ..toolchain import compiler
from ..toolchain import nvcc as nvcc_finder
from ..toolchain.nvcc import PathArgument

BF16_SORT_SINCE = 101300
WRAPPING_SINCE = 101301

_TAKEN = """cub thrust std cuda alignas alignof and and_eq asm auto bitand bitor bool break case catch char char8_t
char16_t char32_t class compl concept const consteval constexpr constinit const_cast continue co_await co_return
co_yield decltype default delete do double dynamic_cast else enum explicit export extern false float for friend goto
if inline int long mutable namespace new noexcept not not_eq nullptr operator or or_eq private protected public
register reinterpret_cast requires return short signed sizeof static static_assert static_cast struct switch template
this thread_local throw true try typedef typeid typename union unsigned using virtual void volatile wchar_t while xor
xor_eq"""


class Cub(NamedTuple):
    number: int  # CUB_VERSION; 0 before 1.9.9, which has none
    where: str

    @property
    def version(self) -> str | None:
        return f"{self.number // 100000}.{self.number // 100 % 1000}.{self.number % 100}" if self.number else None

    @property
    def wraps_by_flag(self) -> bool:
        return self.number >= WRAPPING_SINCE

    def __str__(self) -> str:
        return f"CUB {self.version or 'older than 1.9.9'}"


def find(nvcc: PathArgument | None, include_dirs: Iterable[PathArgument] = (), flags: Sequence[str] = ()) -> Cub:
    """Debian pairs nvcc with another CUB, and projects vendor their own, so the toolkit's version does not tell."""
    folders = [Path(folder).expanduser() for folder in include_dirs]
    for folder in folders:
        if not folder.is_dir():
            raise ArchselError("missing-file", f"the include folder {folder} does not exist")
    if nvcc:
        nvcc_finder.find(nvcc)  # a wrong path is an error even where the folders would do
    if cub := _first_in(folders):
        return cub
    command = compiler.preprocessor_command(nvcc_finder.require(nvcc).path, flags)
    folders += map(Path, compiler.include_folders(command))
    if cub := _first_in(folders):
        return cub
    raise _no_cub(f"there is no CUB in {', '.join(map(str, folders))}")


def _first_in(folders: list[Path]) -> Cub | None:
    for folder in folders:
        header = folder / "cub" / "version.cuh"
        if header.is_file():
            text = header.read_text("utf-8-sig", errors="replace")
            number = re.search(r"^[ \t]*#[ \t]*define[ \t]+CUB_VERSION[ \t]+([0-9]{1,9})\b", text, re.M)
            if not number:
                raise ArchselError("corrupt-file", f"{header} defines no CUB_VERSION number")
            return Cub(int(number[1]), str(header.parent))
        if header.with_name("cub.cuh").is_file():
            return Cub(0, str(header.parent))
    return None


def _no_cub(message: str) -> ArchselError:
    help = ("use a whole toolkit of CUDA 11.0 or newer", Cure.INCLUDE_DIR)
    return ArchselError("no-cub", message, help)


def checked(namespace: str) -> str:
    if not re.fullmatch("[A-Za-z_][A-Za-z0-9_]*", namespace) or namespace in _TAKEN.split():
        help = "use a C++ identifier that is no keyword and is unique to your library, such as mylib"
        raise ArchselError("bad-namespace", "this cannot name a namespace", help, Span("namespace", namespace))
    return namespace


def _macro(thrust: bool) -> str:
    return "THRUST_CUB_WRAPPED_NAMESPACE" if thrust else "CUB_WRAPPED_NAMESPACE"


def defines(cub: Cub | None, namespace: str, thrust: bool = False) -> list[str]:
    """`cub` is None when its version is unknown."""
    flag = f"-D{_macro(thrust)}={checked(namespace)}"
    if cub and not cub.wraps_by_flag:
        raise too_old(cub, namespace)
    return [flag]


def too_old(cub: Cub, namespace: str) -> ArchselError:
    found_in = ["--include-dir", str(Path(cub.where).parent)] if Path(cub.where).is_dir() else []
    write = ["archsel", "cub", *found_in, "--namespace", namespace, "--header", "wrap.h"]
    return ArchselError(
        "old-cub",
        f"{cub} ignores CUB_WRAPPED_NAMESPACE, which starts at 1.13.1; it needs CUB_NS_PREFIX and CUB_NS_POSTFIX",
        Remedy.of("compile with -include wrap.h, which this writes", write),
    )


def toolkit_defines(toolkit: Toolkit | None, namespace: str) -> tuple[list[str], list[Diagnostic]]:
    """For a real toolkit, or for one that the catalog stands in for."""
    checked(namespace)
    if toolkit and toolkit.nvcc:
        return defines(find(toolkit.nvcc), namespace), []
    shipped = catalog.RELEASES[min(toolkit.release, catalog.NEWEST)].cub if toolkit else None
    if shipped == 0:
        raise _no_cub(f"{toolkit} has no CUB")
    if shipped is None:
        message = "CUB's version is unknown, and before 1.13.1 it ignores CUB_WRAPPED_NAMESPACE"
        return defines(None, namespace), [warning("unknown-cub", message, "let it ask the real nvcc")]
    return defines(Cub(shipped, str(toolkit)), namespace), []


def defines_for_any_build(cub: Cub, namespace: str, thrust: bool = False) -> list[str]:
    """The defines, for a build whose targets may be PyTorch's.

    PyTorch adds no targets once a flag contains "arch". So the word is split, and the preprocessor's ## joins it.
    """
    return [flag.replace("arch", "ar##ch") for flag in defines(cub, namespace, thrust)]


def header(cub: Cub, namespace: str, thrust: bool = False) -> str:
    """To be force-included. It decides by itself, so that it stays right when the toolkit changes."""
    checked(namespace)
    if thrust and not cub.wraps_by_flag:
        raise ArchselError("old-cub", f"{cub} cannot wrap Thrust", "use CUB 1.13.1 or newer, or drop --thrust")
    old_form = [f"#define CUB_NS_PREFIX namespace {namespace} {{", "#define CUB_NS_POSTFIX }"]
    lines = ["// Written by `archsel cub`. Compile with -include FILE.", "#pragma once"]
    if thrust:
        lines += [f"#define {_macro(thrust)} {namespace}"]
    elif cub.number:
        lines += ["#include <cub/version.cuh>", f"#if CUB_VERSION >= {WRAPPING_SINCE}"]
        lines += [f"#define {_macro(thrust)} {namespace}", "#else", *old_form, "#endif"]
    else:
        lines += [*old_form, f"#define CUB_NS_QUALIFIER ::{namespace}::cub"]
    for library in ("cub", "thrust") if thrust else ("cub",):
        lines += _alias(namespace, library)
    return "\n".join(lines) + "\n"


def wrapping(cub: Cub, namespace: str) -> tuple[list[str], str]:
    """The defines, and a header to force-include, that wrap this very CUB and keep its plain name working.

    Where a define can wrap, the header includes nothing, so a source's own #defines still come before CUB's headers.
    """
    if not cub.wraps_by_flag:
        return [], header(cub, namespace)
    return defines(cub, namespace), "\n".join(_alias(namespace, "cub")) + "\n"


def _alias(namespace: str, library: str) -> list[str]:
    """The lines that keep the library's plain name working."""
    return [f"namespace {namespace} {{ namespace {library} {{}} }}", f"namespace {library} = {namespace}::{library};"]

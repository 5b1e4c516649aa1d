"""The tables of names, held to the real headers of each toolkit under test."""

import re
from pathlib import Path

from support import run, write

from archsel.failures.eras import ERAS
from archsel.failures.failure import Failure
from archsel.failures.repairs.includes import NAMES
from archsel.toolchain import compiler

INCLUDES = ["cuda.h", "cub/cub.cuh", "thrust/functional.h", "thrust/tuple.h", "cuda/cmath"]


def undeclared(toolkit, headers, names):
    """Each name has its own line, in its own namespace."""
    lines = [f"#if __has_include(<{header}>)\n#include <{header}>\n#endif" for header in headers]
    for number, name in enumerate(names, 1):
        member = name.startswith("cudaDeviceProp::")
        use = f"int size = sizeof({name});" if member else f"using {name if '::' in name else f'::{name}'};"
        lines.append(
            f'#ifndef {name.rpartition("::")[2]}\n#line {number} "names"\nnamespace n{number} {{ {use} }}\n#endif'
        )
    write("names.cu", "\n".join(lines))
    flags = ["-std=c++17", "-Xcudafe=--error_limit=999", "-ptx", "-arch=sm_80"]
    said = run(toolkit.nvcc, *flags, "names.cu", expect=None).stderr
    assert "fatal" not in said
    return {names[int(number) - 1] for number in re.findall(r"(?m)^names\(([0-9]+)\): error", said)}


def test_the_eras(toolkit):
    expected = {name: era.has(toolkit.release) for era in ERAS for name in era.names.split()}
    folders = compiler.folders(toolkit.nvcc).headers
    found = {name: any(Path(folder, name).exists() for folder in folders) for name in expected if "." in name}
    names = [name for name in expected if name not in found]
    missing = undeclared(toolkit, [*INCLUDES, "cuda/functional"], names)
    assert found | {name: name not in missing for name in names} == expected


def test_the_headers_that_are_included_have_their_names(toolkit):
    names = [name for name in NAMES if name not in ("std::chrono", "std::this_thread")]  # which are namespaces
    assert not undeclared(toolkit, dict.fromkeys(NAMES.values()), names)


def test_names_are_read_in_any_language():
    said = "k.cpp:3:9: Fehler: \u00bbFLT_MAX\u00ab wurde nicht deklariert\nk.cpp:4:1: warning: 'INT_MAX' is odd"
    failure = Failure(said, [], None, {})
    assert failure.about("FLT_MAX").line == 3 and not failure.about("INT_MAX")

"""The tables of names, held to the real headers of each toolkit under test."""

import re
from pathlib import Path

import pytest
from support import run, write

from archsel.cuda import catalog
from archsel.failures import eras, homes, successors, toolkit_table
from archsel.failures.failure import Failure
from archsel.standin.setting import HEADERS
from archsel.toolchain import compiler

INCLUDES = ["cuda.h", "cuda_fp16.h", "cuda_bf16.h", "cub/cub.cuh"]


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
    flags = ["-std=c++17", "-Xcudafe=--error_limit=9999", "-ptx", "-arch=sm_90", "--extended-lambda"]
    said = run(toolkit.nvcc, *flags, "names.cu", expect=None).stderr
    assert "fatal" not in said
    return {names[int(number) - 1] for number in re.findall(r"(?m)^names\(([0-9]+)\): error", said)}


def is_a_librarys(name):
    return re.match("(?i)cu(blas|fft|rand|solver|sparse)", name)


@pytest.fixture
def compared(toolkit):
    if "{}.{}".format(*toolkit.release) not in toolkit_table.COMPARED.split():
        pytest.skip("scripts/compare_toolkits.py was not given this release")
    return toolkit


@pytest.mark.slow
def test_the_eras(compared):
    """The names that people use most: those of the C APIs and of CUB, and every header."""
    expected = {name: era.has(compared.release) for name, era in eras.by_name().items() if not is_a_librarys(name)}
    folders = compiler.folders(compared.nvcc).headers
    headers = [name for name in expected if re.search("[./]", name)]
    found = {name: any(Path(folder, name).exists() for folder in folders) for name in headers}
    names = [name for name in expected if re.fullmatch(r"(cub::|cudaDeviceProp::)?\w+", name)]
    missing = undeclared(compared, INCLUDES, names)
    found |= {name: name not in missing for name in names}
    assert {name for name in found if found[name] != expected[name]} == set()


@pytest.mark.slow
def test_the_headers_that_are_included_have_their_names(compared):
    namespaces = ("std::chrono", "std::this_thread")
    known = {name: header for name, header in homes.by_name().items() if not eras.lacks(compared.release, name)}
    assert not undeclared(compared, dict.fromkeys(known.values()), [name for name in known if name not in namespaces])


def test_each_supplied_name_is_gone_and_has_its_definition():
    gone = {name for name in successors.SUPPLIED if eras.lacks(catalog.NEWEST, name)}
    assert successors.SUPPLIED - gone == set(successors.group_of("CUB_MAX").names.split())
    for group in successors.GROUPS:
        text = Path(HEADERS, "names", group.header).read_text()
        assert all(re.search(rf"\b{name.split(':')[-1].strip('()')}\b", text) for name in group.names.split())
    for header in successors.HEADERS:
        assert Path(HEADERS, "after-{}.{}".format(*eras.by_name()[header].last), header).exists()


def test_the_table_reaches_the_newest_toolkit():
    assert toolkit_table.COMPARED.endswith("{}.{}".format(*catalog.NEWEST))


def test_names_are_read_in_any_language():
    said = "k.cpp:3:9: Fehler: \u00bbFLT_MAX\u00ab wurde nicht deklariert\nk.cpp:4:1: warning: 'INT_MAX' is odd"
    failure = Failure(said, [], None, {})
    assert failure.about("FLT_MAX").line == 3 and not failure.about("INT_MAX")

"""Writes archsel/failures/toolkit_table.py from real headers.

Give it the nvcc of each toolkit from 12.0 on. Each needs the headers of the libraries in _OF_LIBRARIES.
"""

from __future__ import annotations

import re
import subprocess
import sys
import tempfile
import textwrap
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path

from declarations import Declaration, declarations, macros

from archsel.toolchain import compiler

TABLE = Path(__file__).parent.parent / "archsel/failures/toolkit_table.py"
PAGE = '''"""What only some toolkits have, and where a name is declared. scripts/compare_toolkits.py writes it."""

COMPARED = "{compared}"

# After each line with a colon, what those releases have. `f()` is a function as it was before its parameters changed.
BY_RELEASE = """
{by_release}
"""

# After each header, what it declares, without the namespace.
BY_HEADER = """
{by_header}
"""
'''

_FLAGS = ("-std=c++17", "-arch=sm_90", "-w", "-allow-unsupported-compiler", "--extended-lambda")
_OF_C = ("cuda.h", "cuda_runtime.h", "cuda_fp16.h", "cuda_bf16.h", "cub/cub.cuh")
_OF_LIBRARIES = ("cublas_v2.h", "cufft.h", "curand.h", "cusolverDn.h", "cusparse.h")
_OF_A_LIBRARY = r"(?i)cu(?:blas|fft|rand|solver|sparse)|nvblas"
_PUBLIC_HEADER = r"thrust/(?:iterator/)?\w+\.h|cuda/[a-z]\w*"
_NEEDS_MORE = r"cuda/(?:memory_resource|cccl|pipeline_helpers)"  # a macro, or a library of its own
# Projects do include some of Thrust's details, so the shallow ones count.
_LISTED_HEADER = r"""thrust/(?:(?:async|detail|detail/util|iterator|system/cuda|system/cuda/detail)/)?\w+\.h
    | thrust/system/detail/generic/\w+\.h | cub/(?:(?!agent|detail)\w+/)?\w+\.cuh
    | cuda/(?:std/)?[a-z]\w* | (?!nv|cuda_?[Pp]rofiler)\w+\.h"""
_PUBLIC_NAME = r"""(?! cub::(?:Agent|Dispatch|\w+(?:Kernel|Policy)) )
    (?: (?:cub|thrust|cuda|cudaDeviceProp)::[A-Za-z]\w* | cu(?:da|blas|fft|rand|solver|sparse)?[A-Z]\w+
    | CU_?[A-Za-z]\w+ )
    (?<!_st) (?<!_enum) (?<!_v[0-9]) (?<!_ptsz) (?<!_ptds)"""


class Contents:
    """The public headers and names of one toolkit."""

    def __init__(self, nvcc: str) -> None:
        self.nvcc = nvcc
        self.release = re.findall(r"release ([0-9.]+),", _output(nvcc, "--version"))[0]
        files = _files(compiler.folders(nvcc).headers)
        self.headers = {name for name in files if re.fullmatch(_LISTED_HEADER, name, re.VERBOSE)}
        public = [name for name in files if re.fullmatch(_PUBLIC_HEADER, name) and not re.fullmatch(_NEEDS_MORE, name)]
        self.includes = "".join(f"#include <{header}>\n" for header in (*_OF_C, *_OF_LIBRARIES, *sorted(public)))
        text = self._compile(self.includes, "-E", "-Xcompiler=-dD").stdout
        self.declared = [each for each in declarations(text) if re.fullmatch(_PUBLIC_NAME, each.name, re.VERBOSE)]
        self.macros = macros(text)
        self.prototypes = _prototypes(declarations(text), self.macros)
        self.homes = _homes(self.declared, public)

    def candidates(self) -> set[str]:
        of_the_api = (name for name in self.macros if name.startswith("cu"))
        names = {*(each.name for each in self.declared), *of_the_api}
        return {name for name in names if re.fullmatch(_PUBLIC_NAME, name, re.VERBOSE)}

    def having(self, names: Sequence[str]) -> set[str]:
        """Those of the names that this toolkit's compiler knows."""
        lines = [self.includes, '#line 1 "names"']
        for number, name in enumerate(names):
            use = f"int size = sizeof({name});" if name.startswith("cudaDeviceProp::") else f"using ::{name};"
            lines.append(f"namespace n{number} {{ {'' if name in self.macros else use} }}")
        said = self._compile("\n".join(lines), "-ptx", "-Xcudafe=--error_limit=99999").stderr
        lacking = {names[int(line) - 1] for line in re.findall(r"(?m)^names\(([0-9]+)\): error", said)}
        if not lacking or "fatal" in said or "catastrophic" in said:
            sys.exit(f"CUDA {self.release} did not get to the names:\n{said[:2000]}")
        return set(names) - lacking

    def _compile(self, source: str, *flags: str) -> subprocess.CompletedProcess[str]:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "all.cu").write_text(source, "utf-8")
            result = subprocess.run([self.nvcc, *_FLAGS, *flags, "all.cu"], cwd=folder, capture_output=True, text=True)
        if "-E" in flags and result.returncode:
            sys.exit(f"CUDA {self.release} cannot read its headers:\n{result.stderr[:2000]}")
        return result


def _output(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def _files(folders: Iterable[str]) -> set[str]:
    found = set()
    for folder in map(Path, folders):
        found.update(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return found


def _prototypes(declared: Iterable[Declaration], renames: Mapping[str, str]) -> dict[str, list[str]]:
    """The parameters' types of each function of the C APIs, by the name that a source calls it."""
    by_symbol: dict[str, list[str]] = {}
    for each in declared:
        if found := re.fullmatch(rf"(?:extern cudaError_t|CUresult) {each.name} \( (.*)\) ", each.text):
            by_symbol.setdefault(each.name, [_type_of(parameter) for parameter in found[1].split(", ")])
    by_name = by_symbol | {name: by_symbol[symbol] for name, symbol in renames.items() if symbol in by_symbol}
    for name, value in renames.items():
        if (symbol := re.fullmatch(r"\w+\((\w+)\)", value)) and symbol[1] in by_symbol:  # for a per-thread stream
            by_name[name] = by_symbol[symbol[1]]
    return {name: types for name, types in by_name.items() if re.fullmatch(_PUBLIC_NAME, name, re.VERBOSE)}


def _type_of(parameter: str) -> str:
    words = parameter.partition("=")[0].split()
    return " ".join(word for word in words[:-1] if word not in ("const", "struct", "enum"))


def _homes(declared: Iterable[Declaration], public: Collection[str]) -> dict[str, str]:
    """The public header that belongs to each name of Thrust and libcu++. One that declares it itself comes first."""
    direct: dict[str, str] = {}
    by_folder: dict[str, str] = {}
    for each in declared:
        found = re.search(r"(?:include|cccl)/+((?:thrust|cuda)/.*)", each.file)
        if not found or not each.name.startswith(("thrust::", "cuda::")):
            continue
        near = re.sub(r"detail/(\w+)\.\w+$", r"\1.h", re.sub(r"__(\w+)/.*", r"\1", found[1]))
        if found[1] in public:
            direct.setdefault(each.name, found[1])
        elif near in public:
            by_folder.setdefault(each.name, near)
    return by_folder | direct


def _old_forms(toolkits: Sequence[Contents]) -> dict[str, list[str]]:
    """For each function whose parameters changed, the releases that have it as the first of them did."""
    releases = {}
    for name, newest in toolkits[-1].prototypes.items():
        having = [toolkit for toolkit in toolkits if name in toolkit.prototypes]
        oldest = having[0].prototypes[name]
        if oldest != newest:
            releases[f"{name}()"] = [toolkit.release for toolkit in having if toolkit.prototypes[name] == oldest]
    return releases


def _sections(groups: Mapping[str, Iterable[str]]) -> str:
    wrapper = textwrap.TextWrapper(120, break_long_words=False, break_on_hyphens=False)
    return "\n".join(f"{title}:\n{wrapper.fill(' '.join(sorted(groups[title])))}" for title in sorted(groups))


def table(toolkits: Sequence[Contents]) -> str:
    names = sorted(set().union(*(toolkit.candidates() for toolkit in toolkits)))
    releases = defaultdict(list, _old_forms(toolkits))
    homes: dict[str, str] = {}
    for toolkit in toolkits:
        having = toolkit.having(names)
        for name in having | toolkit.headers:
            releases[name].append(toolkit.release)
        homes |= {name: header for name, header in toolkit.homes.items() if name in having}
    first, last = toolkits[0].release, toolkits[-1].release
    by_release, by_header = defaultdict(list), defaultdict(list)
    for name, found in releases.items():
        if re.match(_OF_A_LIBRARY, name):  # what these gain would double the table, and few projects are so new
            found = [first, found[-1]] if found[0] == first else [first, last]
        if (found[0], found[-1]) != (first, last):
            by_release[f"{found[0]}-{found[-1]}"].append(name)
    for name, header in homes.items():
        by_header[header].append(name.partition("::")[2])
    compared = " ".join(toolkit.release for toolkit in toolkits)
    return PAGE.format(compared=compared, by_release=_sections(by_release), by_header=_sections(by_header))


if __name__ == "__main__":
    given = sorted(map(Contents, sys.argv[1:]), key=lambda toolkit: list(map(int, toolkit.release.split("."))))
    TABLE.write_text(table(given), "utf-8")

"""`archsel flags` with a live nvcc, against its own floor and its peers. Needs nvcc; torch and meson are optional."""

from __future__ import annotations

import os
from importlib.util import find_spec

from timing import ARCHSEL, compare, python

import archsel

SPEC = "7.5;8.0;8.6;9.0+PTX"
TORCH = "from torch.utils.cpp_extension import _get_cuda_arch_flags as flags; print(flags())"
MESON = """from mesonbuild.modules.cuda import CudaModule
print(object.__new__(CudaModule)._nvcc_arch_flags({cuda!r}, {spec!r}.split(";"), [])[0])"""


def main() -> None:
    os.environ["TORCH_CUDA_ARCH_LIST"] = SPEC
    toolkit = archsel.select().toolkit
    assert toolkit, "this benchmark needs an nvcc"
    flags = {"archsel flags": [*ARCHSEL, "flags"]}
    compare("flags against its floor", {"import click": python("import click"), **flags}, 101)
    setup = {
        "import setuptools": python("import setuptools"),
        "import setuptools, then select().flags()": python("import setuptools, archsel; archsel.select().flags()"),
    }
    compare("in a setup.py", setup, 101)
    peers = {}
    if find_spec("mesonbuild"):
        peers["Meson's CUDA module, with no nvcc asked"] = python(MESON.format(cuda=str(toolkit.version), spec=SPEC))
    if find_spec("torch"):
        peers["PyTorch's _get_cuda_arch_flags"] = python(TORCH)
    compare("flags against its peers", flags | peers, 15)


if __name__ == "__main__":
    main()

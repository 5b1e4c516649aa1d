"""`archsel smoke` against its own slowest compile, a hand-built program and torch's load_inline. Needs a GPU."""

from __future__ import annotations

import os
import tempfile
from importlib.util import find_spec
from pathlib import Path

from timing import ARCHSEL, compare, python

import archsel

KERNEL = """#include <cuda_fp16.h>
__global__ void twice(__half* x) { *x = __hadd(*x, *x); }
"""
PROGRAM = """int main() {
  __half* x;
  cudaMalloc(&x, sizeof *x);
  twice<<<1, 1>>>(x);
  return cudaGetLastError() || cudaDeviceSynchronize();
}
"""
BINDING = "void run(torch::Tensor x) { twice<<<1, 1>>>((__half*)x.data_ptr()); }"
LOAD_INLINE = f"""import tempfile, torch
from torch.utils.cpp_extension import load_inline
module = load_inline("twice", "void run(torch::Tensor);", {KERNEL + BINDING!r}, functions=["run"],
                     build_directory=tempfile.mkdtemp(dir="."))
x = torch.ones(1, dtype=torch.half, device="cuda")
module.run(x)
assert x.item() == 2
"""


def main() -> None:
    plan = archsel.select("Auto", dialect="caffe2", fallback="none")
    assert plan.toolkit and plan.toolkit.nvcc
    spec = os.environ["TORCH_CUDA_ARCH_LIST"] = plan.format("torch")
    nvcc = [plan.toolkit.nvcc, *plan.flags()]
    slowest = Path(archsel.__file__).parent / "probe" / "reduce.cu"
    Path("program.cu").write_text(KERNEL + PROGRAM)
    smoke = {f"archsel smoke {spec}": [*ARCHSEL, "smoke", spec]}
    bare = [*nvcc, "-DSMOKE_CUB=cub", "-fatbin", str(slowest)]
    compare("smoke against its slowest source", {"nvcc -fatbin reduce.cu": bare, **smoke}, 7)
    peers = {"one fp16 kernel, built by hand and run": ["sh", "-c", '"$@" program.cu && ./a.out', "sh", *nvcc]}
    if find_spec("torch"):
        peers["one fp16 kernel through load_inline"] = python(LOAD_INLINE)
    compare("smoke against its peers", smoke | peers, 3)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        main()

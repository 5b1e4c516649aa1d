# With torch and archsel installed: pip install --no-build-isolation .
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

import archsel

plan = archsel.select(default="preset:installed-torch", minimum="5.3")
archsel.check_torch(plan)
nvcc_args = plan.flags() + archsel.cub_flags("halfsum")

setup(
    name="halfsum-torch",
    version="1.0",
    ext_modules=[CUDAExtension("halfsum_torch", ["binding.cpp", "kernel.cu"], extra_compile_args={"nvcc": nvcc_args})],
    cmdclass={"build_ext": BuildExtension},
    # Else setuptools keeps the module in build/ when only the targets have changed.
    options={"build_ext": {"force": True}},
)

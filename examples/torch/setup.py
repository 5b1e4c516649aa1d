# With torch and archsel installed: pip install --no-build-isolation .
from setuptools import setup

from archsel.torch import BuildExtension, CUDAExtension

extension = CUDAExtension(
    "halfsum_torch",
    ["binding.cpp", "kernel.cu"],
    default="preset:installed-torch",
    minimum="5.3",
    cub_namespace="halfsum",
)
setup(name="halfsum-torch", version="1.0", ext_modules=[extension], cmdclass={"build_ext": BuildExtension})

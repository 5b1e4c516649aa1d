from setuptools import setup

from archsel.setuptools import BuildExt, CudaExtension

halfsum = CudaExtension(
    "halfsum", ["halfsum.cu"], default="7.0 7.5 8.0 9.0 10.0 12.0+PTX", minimum="5.3", cub_namespace="halfsum"
)
setup(ext_modules=[halfsum], cmdclass={"build_ext": BuildExt})

schema: 1
description: PyTorch's release wheels, Linux x86_64
source: CUDAConfig.h in the wheels on PyPI (2.4 to 2.14); PyTorch's build scripts for CUDA 11.8 and 12.9
targets:
  ">=12.9": 7.5 8.0 8.6 9.0 10.0 12.0
  ">=12.8": 7.0 7.5 8.0 8.6 9.0 10.0 12.0
  ">=12.1": 5.0 6.0 7.0 7.5 8.0 8.6 9.0
  "11.8": 3.7 5.0 6.0 7.0 7.5 8.0 8.6 9.0

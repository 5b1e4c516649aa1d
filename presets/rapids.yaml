schema: 1
description: RAPIDS 26.10
source: the RAPIDS list in rapids-cmake
targets:
  ">=13.0": 7.5 8.0 8.6 9.0a 10.0f 12.0a 12.0+PTX
  "12.9": 7.0 7.5 8.0 8.6 9.0a 10.0f 12.0a 12.0+PTX
  "12.8": 7.0 7.5 8.0 8.6 9.0a 10.0 12.0a compute_120
  ">=12.0": 7.0 7.5 8.0 8.6 9.0a compute_90

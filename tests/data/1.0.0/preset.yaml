schema: 1
description: A preset as it was written for 1.0.0
source: it must never be edited
targets:
  ">=11.8": [8.0, 9.0+PTX]
  11: 7.0 8.0+PTX

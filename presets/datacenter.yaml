schema: 1
description: Server GPUs from the V100 on, as far as the toolkit goes, with PTX for later ones
source: archsel's own, from its table of products
targets:
  ">=13.4": 7.5 8.0 8.6 8.9 9.0 10.0 10.3 10.7 12.0+PTX
  ">=13.0": 7.5 8.0 8.6 8.9 9.0 10.0 10.3 12.0+PTX
  ">=12.9": 7.0 7.5 8.0 8.6 8.9 9.0 10.0 10.3 12.0+PTX
  ">=12.8": 7.0 7.5 8.0 8.6 8.9 9.0 10.0 12.0+PTX
  ">=11.8": 7.0 7.5 8.0 8.6 8.9 9.0+PTX
  ">=11.1": 7.0 7.5 8.0 8.6+PTX

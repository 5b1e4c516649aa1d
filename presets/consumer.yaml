schema: 1
description: GeForce GPUs from the GTX 10 series on, as far as the toolkit goes, with PTX for later ones
source: archsel's own, from its table of products
targets:
  ">=13.0": 7.5 8.6 8.9 12.0+PTX
  ">=12.8": 6.1 7.5 8.6 8.9 12.0+PTX
  ">=11.8": 6.1 7.5 8.6 8.9+PTX
  ">=11.1": 6.1 7.5 8.6+PTX

schema: 1
description: The Jetson modules that the toolkit builds for
source: archsel's own, from its table of products
targets:
  ">=13.0": Orin Thor
  ">=12.8": Xavier Orin Thor
  ">=11.4": Xavier Orin
  ">=10.0": 5.3 6.2 Xavier

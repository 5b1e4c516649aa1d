"""Whether a built file loads, and runs. One judge for `run`, `doctor`, `inspect` and the matrix."""

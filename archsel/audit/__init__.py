"""The reports of `check` and `inspect`: the same objects for Python, text and JSON."""

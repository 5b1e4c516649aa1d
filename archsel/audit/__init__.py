"""The reports of `check`, `inspect`, `smoke` and `fleet`: the same objects for Python, text and JSON."""

"""The outside world: processes, files, GPUs, Python environments and variables."""

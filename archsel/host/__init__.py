"""The outside world: processes, files, nvcc, GPUs and the environment."""

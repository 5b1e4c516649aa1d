"""This machine: its GPUs, folders, variables and loader."""

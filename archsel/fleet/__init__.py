"""Reads the machines of a cluster: from Slurm, Kubernetes, nvidia-smi's CSV or a fleet file."""

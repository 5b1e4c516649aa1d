"""What setuptools.py and torch.py share."""

"""The changes that sitecustomize.py makes. In a build, this package is named `_archsel`."""

"""Toolkits and host compilers: finding, fetching and laying them out."""

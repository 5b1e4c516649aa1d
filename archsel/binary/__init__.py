"""Reads GPU code out of built files, in pure Python."""

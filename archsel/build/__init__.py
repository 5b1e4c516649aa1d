"""Compiling: for `archsel run`, and for the extension classes."""

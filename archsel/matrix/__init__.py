"""Holds a build matrix to its promises, before the builds and after."""

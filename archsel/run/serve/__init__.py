"""Answers the Python hook while the command runs: which torch a build gets, and which toolkit."""

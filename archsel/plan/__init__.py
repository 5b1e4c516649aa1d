"""Requests become a plan; subsets of it; and its spelling for each tool."""

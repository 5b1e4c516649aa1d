"""Python environments, and what is installed in them. Nothing of theirs is imported."""

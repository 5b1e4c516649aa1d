"""`archsel doctor`: the packages of an environment, their verdicts and their cures."""

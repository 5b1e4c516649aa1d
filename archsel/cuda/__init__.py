"""Facts about CUDA, and the rule for what runs where."""

"""After a command that succeeded: whether what it built loads and runs."""

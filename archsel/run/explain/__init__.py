"""After a command that failed: why, and what to do. archsel does not read the command's output."""

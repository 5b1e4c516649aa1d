"""All that happens before the command: the toolkit, the stand-ins, the caches and old files."""

"""A compiler's command line, parsed and edited. Nothing here reads a file or starts a process."""

"""From what a compiler said to a repair, or a cause. Nothing here reads a file or starts a process."""

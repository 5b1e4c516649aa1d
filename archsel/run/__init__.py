"""`archsel run`: anyone's build, with stand-ins for its compilers."""

"""The one entry point of every stand-in: `python entry.py KIND ROOT ARGUMENT...`. Its path never changes."""

import importlib
import os
import sys

if __name__ == "__main__":
    # Importing the package itself would load all of the library, for every compile.
    package = sys.modules["archsel"] = type(sys)("archsel")
    package.__path__ = [os.path.dirname(os.path.dirname(__file__))]
    kind, root, *arguments = sys.argv[1:]
    try:
        importlib.import_module(f"archsel.standin.{kind}").main(root, arguments)
    except OSError as error:
        sys.exit(f"archsel: the stand-in for {kind} cannot go on: {error}")

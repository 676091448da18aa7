"""`python -m tfpkg` is the `tfpkg` command."""

import sys

from tfpkg.cli import main

if __name__ == "__main__":
    sys.exit(main())

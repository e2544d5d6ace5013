"""`python -m jslr`, the same as `jslr`."""

import sys

from jslr.cli import main

if __name__ == "__main__":
    sys.exit(main())

"""`python -m jslr.main --config ...`, the same as `jslr train`."""

import sys

from jslr.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))

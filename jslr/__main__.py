"""`python -m jslr`, the same as `jslr`."""

from jslr.cli import launch

if __name__ == "__main__":
    launch()

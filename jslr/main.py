"""`python -m jslr.main --config ...`, the same as `jslr train`."""

from jslr.cli import launch

if __name__ == "__main__":
    launch("train")

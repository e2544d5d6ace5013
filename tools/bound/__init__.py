"""The parts of tools/roofline.py."""

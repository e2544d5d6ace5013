"""Clips of RGB frames, and their augmentation."""

"""The local page on which signs are taught to a camera."""

"""Scripts for a checkout."""

"""Few-shot recognition of isolated signs."""

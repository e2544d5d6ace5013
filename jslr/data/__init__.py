"""Shards, episodes and the loader. Nothing here runs on a device."""

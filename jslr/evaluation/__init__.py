"""Embedding clips with a trained run, and scoring the embeddings."""

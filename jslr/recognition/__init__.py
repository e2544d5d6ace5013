"""Using a trained encoder. Nothing here needs a run, or imports training or evaluation."""

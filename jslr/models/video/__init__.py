"""Video encoders. Activations are (groups, clips, frames, height, width, channels)."""

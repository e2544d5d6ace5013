"""The fast pose encoder. Activations are (channels, frames, clips)."""

"""Forms of plain operations that XLA runs faster on a CPU. They change only the rounding."""

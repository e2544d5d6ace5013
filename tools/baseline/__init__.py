"""The same encoders and training in PyTorch, for the benchmark and as a check on ours."""

"""The PyTorch networks, one part to a file."""

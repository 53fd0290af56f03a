"""Writes trained networks as a bundle, and proves that the ONNX graphs match them."""

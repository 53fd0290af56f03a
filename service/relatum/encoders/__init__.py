"""Frozen networks: pixels to feature maps, and words to vectors."""

"""Measures a bundle through the served `Predictor`."""

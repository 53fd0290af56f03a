"""Fits the networks that a recipe describes."""

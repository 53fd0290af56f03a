"""Draws a response over its photo."""

"""Measurements through the real interfaces. docs/speed.md gives the commands and the figures."""

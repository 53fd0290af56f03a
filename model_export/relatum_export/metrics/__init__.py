"""Matching guesses to the truth, and the measures that come of it."""

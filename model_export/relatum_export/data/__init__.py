"""Data sets, word vectors and cached backbone features."""

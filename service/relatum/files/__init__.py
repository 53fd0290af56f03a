"""The files that users bring, and the files that they take away."""

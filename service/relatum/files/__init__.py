"""The data sets that users bring, the resumable run over them, and the results they take away."""

"""The HTTP service. It knows nothing of tensors: each route calls the `Predictor`."""

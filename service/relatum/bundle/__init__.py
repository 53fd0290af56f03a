"""The model bundle: a folder of ONNX graphs and label tables, described by a manifest."""

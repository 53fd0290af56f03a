"""Trains Relatum's models in PyTorch, exports them to ONNX, and measures them."""

import relatum  # noqa: F401  It turns telemetry off before any library loads.

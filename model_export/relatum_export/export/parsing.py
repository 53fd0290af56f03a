"""The few graphs that have no PyTorch source. Writing one doesn't wait for PyTorch to load."""

import onnx

from relatum.arrays import Array

OPSET = 18
"""From 22 on, MaxPool has no CUDA kernel."""
IR_VERSION = 10


def parse_graph(text: str, **constants: Array) -> bytes:
    """A graph from ONNX's text syntax."""
    header = f'<ir_version: {IR_VERSION}, opset_import: ["" : {OPSET}]>'
    model = onnx.parser.parse_model(header + text)
    model.graph.initializer.extend(
        onnx.numpy_helper.from_array(array, name) for name, array in constants.items()
    )
    onnx.checker.check_model(model)
    return bytes(model.SerializeToString())

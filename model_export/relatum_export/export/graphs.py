"""Exports one PyTorch module as one ONNX graph, and compares the two."""

import logging
import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import cast

import numpy as np
import onnx
import torch
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel
from torch import Tensor, nn

from relatum.arrays import Array
from relatum.errors import RelatumError
from relatum.runtime.onnx import OnnxRuntime
from relatum_export.export.parsing import OPSET


class ExportError(RelatumError):
    """A graph doesn't compute what its source does."""


def export_graph(
    module: nn.Module,
    samples: Sequence[Mapping[str, Tensor]],
    outputs: Sequence[str],
    axes: Mapping[str, str],
    prepare: Iterable[Callable[[], None]] = (),
) -> bytes:
    """Export `module`, and fail unless the graph matches it on every one of the real `samples`.

    `axes` names the first axis of each input whose length varies. The steps in `prepare` run
    before tracing and after the reference is taken, so they are checked too.
    """
    with torch.no_grad():
        results = [module.eval()(*sample.values()) for sample in samples]
    expected = [result if isinstance(result, tuple) else (result,) for result in results]
    for step in prepare:
        step()
    outputs = outputs[: len(expected[0])]
    # Tracing would take an axis of length 1 for a constant.
    traced = {
        name: torch.cat([value, value]) if name in axes else value
        for name, value in samples[0].items()
    }
    graph = _packed(trace(module, traced, outputs, axes)).SerializeToString()
    session = OnnxRuntime("cpu").open(graph, heavy=True)
    for sample, wanted in zip(samples, expected, strict=True):
        actual = session.run(**{name: value.numpy() for name, value in sample.items()})
        for name, got, want in zip(outputs, actual, wanted, strict=True):
            require_match(name, got, want.numpy())
    return bytes(graph)


def _packed(model: onnx.ModelProto) -> onnx.ModelProto:
    """Store large weights as float16 where that loses nothing. Loading folds the casts."""
    for tensor in model.graph.initializer:
        array, name = onnx.numpy_helper.to_array(tensor), tensor.name
        if array.dtype == np.float32 and array.size > 4096 and np.abs(array).max() < 6e4:
            half = array.astype(np.float16)
            if np.array_equal(half, array):
                tensor.CopyFrom(onnx.numpy_helper.from_array(half, f"{name}.half"))
                node = onnx.helper.make_node(
                    "Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT
                )
                model.graph.node.insert(0, node)
    return model


def require_match(name: str, actual: Array, expected: Array, tolerance: float = 1e-3) -> None:
    if actual.shape != expected.shape:
        raise ExportError(f"ONNX gives {name} the shape {actual.shape}, not {expected.shape}.")
    if not np.allclose(actual, expected, rtol=tolerance, atol=tolerance):
        gap = np.abs(actual - expected).max()
        raise ExportError(f"ONNX and its source differ on {name} by up to {gap:.3g}.")


def trace(
    module: nn.Module, inputs: Mapping[str, Tensor], outputs: Sequence[str], axes: Mapping[str, str]
) -> onnx.ModelProto:
    for noisy in ("torch.onnx", "onnxscript", "onnx_ir"):
        logging.getLogger(noisy).setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module.cpu().eval(),
            tuple(inputs.values()),
            input_names=list(inputs),
            output_names=list(outputs),
            dynamic_shapes=tuple({0: axes[name]} if name in axes else None for name in inputs),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    model: onnx.ModelProto = program.model_proto
    if any(entry.domain == "" and entry.version != OPSET for entry in model.opset_import):
        raise ExportError(f"The exporter could not write opset {OPSET}.")
    # The exporter's notes hold stack traces, with the paths of the machine that trained.
    graph = model.graph
    for parts in ([graph], graph.node, graph.input, graph.output, graph.initializer):
        for part in parts:
            del part.metadata_props[:]
    del graph.value_info[:]
    return model


def to_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    """The same graph in half precision. Its inputs and outputs stay float32, and are cast."""
    converted = OnnxModel(convert_float_to_float16(model, keep_io_types=True))
    converted.topological_sort()
    del converted.model.graph.value_info[:]
    return cast(onnx.ModelProto, converted.model)

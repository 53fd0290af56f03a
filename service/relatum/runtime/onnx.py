"""Sessions on ONNX Runtime. No other module touches it."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from relatum.arrays import Array
from relatum.errors import DeviceError, SetupError
from relatum.runtime.cores import usable_cores
from relatum.runtime.session import Device, DeviceChoice, Session, Tensor

log = logging.getLogger(__name__)

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_CUDA_OPTIONS = {
    "prefer_nhwc": "1",
    "cudnn_conv_algo_search": "HEURISTIC",
    "arena_extend_strategy": "kSameAsRequested",
}
_PROBE = Path(__file__).with_name("probe.onnx")
"""One 1x1 convolution. cuDNN loads lazily, so only running one proves that CUDA works."""


def _onnxruntime() -> Any:
    try:
        import onnxruntime
    except ImportError:
        raise SetupError(
            "ONNX Runtime is not installed. Install Relatum with the extra [cpu] or [gpu]."
        ) from None
    return onnxruntime


def open_runtime(choice: DeviceChoice = "auto", threads: int | None = None) -> "OnnxRuntime":
    """The runtime for a device. Only `auto` may settle for the CPU, and it says so."""
    if choice == "cpu":
        return OnnxRuntime("cpu", threads)
    try:
        runtime = _working_cuda(threads)
    except DeviceError as error:
        if choice == "cuda":
            raise
        log.info("Device auto chose cpu. %s", error)
        return OnnxRuntime("cpu", threads)
    log.info("Device %s chose cuda.", choice)
    return runtime


def _working_cuda(threads: int | None) -> "OnnxRuntime":
    ort = _onnxruntime()
    if _CUDA not in ort.get_available_providers():
        raise DeviceError(
            "CUDA is not usable: the installed ONNX Runtime is the CPU build. "
            "For a GPU, install Relatum with the extra [gpu] in place of [cpu]."
        )
    ort.preload_dlls()
    runtime = OnnxRuntime("cuda", threads)
    try:
        runtime.open(_PROBE.read_bytes()).run(x=np.ones((1, 1, 1, 1), np.float32))
    except Exception as error:  # ONNX Runtime's errors have no common base.
        raise DeviceError(
            f"CUDA is not usable: {error} It needs a visible NVIDIA GPU and driver 580 or newer."
        ) from error
    return runtime


class OnnxRuntime:
    def __init__(self, device: Device, threads: int | None = None) -> None:
        self.device = device
        self.threads = threads or usable_cores()
        self._ort = _onnxruntime()

    def open(
        self,
        graph: bytes,
        *,
        weights: Mapping[str, Array] | None = None,
        cpu_only: bool = False,
        heavy: bool = False,
    ) -> Session:
        on_cuda = self.device == "cuda" and not cpu_only
        options = self._ort.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = self.threads if heavy and not on_cuda else 1
        # Threads spin between a run's layers, but give the cores back when it ends.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # Plans are kept for each input shape, and photos come in endless shapes.
        options.enable_mem_pattern = False
        # An arena keeps its largest request's memory for good. Only fixed shapes earn one.
        options.enable_cpu_mem_arena = heavy or on_cuda
        if weights:
            values = [self._ort.OrtValue.ortvalue_from_numpy(array) for array in weights.values()]
            options.add_external_initializers(list(weights), values)
        if not on_cuda:
            return _CpuSession(self._session(graph, options, _CPU))
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        session = self._session(graph, options, (_CUDA, _CUDA_OPTIONS))
        if session.get_providers()[0] != _CUDA:
            raise DeviceError("ONNX Runtime could not load its CUDA libraries.")
        return _CudaSession(session)

    def _session(self, graph: bytes, options: Any, provider: object) -> Any:
        return self._ort.InferenceSession(graph, options, [provider], enable_fallback=False)


class _CpuSession:
    def __init__(self, session: Any) -> None:
        self._session = session
        self._inputs = [value.name for value in session.get_inputs()]
        self._outputs = [value.name for value in session.get_outputs()]

    def run(self, **inputs: Tensor) -> list[Array]:
        return list(self._session.run(self._outputs, {name: inputs[name] for name in self._inputs}))

    def keep(self, **inputs: Tensor) -> Tensor:
        return self.run(**inputs)[0]


class _CudaSession(_CpuSession):
    def run(self, **inputs: Tensor) -> list[Array]:
        return [value.numpy() for value in self._run_bound(inputs, "cpu")]

    def keep(self, **inputs: Tensor) -> Tensor:
        return self._run_bound(inputs, "cuda")[0]

    def _run_bound(self, inputs: Mapping[str, Tensor], destination: Device) -> list[Any]:
        binding = self._session.io_binding()
        # The binding borrows host memory, so these must outlive the run.
        held = {name: _contiguous(inputs[name]) for name in self._inputs}
        for name, value in held.items():
            if isinstance(value, np.ndarray):
                binding.bind_cpu_input(name, value)
            else:
                binding.bind_ortvalue_input(name, value)
        for name in self._outputs:
            binding.bind_output(name, destination)
        binding.synchronize_inputs()
        self._session.run_with_iobinding(binding)
        binding.synchronize_outputs()
        return list(binding.get_outputs())


def _contiguous(value: Tensor) -> Tensor:
    return np.ascontiguousarray(value) if isinstance(value, np.ndarray) else value

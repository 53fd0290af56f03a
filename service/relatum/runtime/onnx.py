"""Sessions on ONNX Runtime. No other module touches it."""

import logging
from collections.abc import Callable, Mapping
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from relatum.arrays import Array
from relatum.errors import DeviceError, SetupError
from relatum.runtime.cores import usable_cores
from relatum.runtime.prepared import WEIGHTS, prepared_graph
from relatum.runtime.session import GPU_MEMORY, Device, DeviceChoice, Session, Tensor
from relatum.runtime.watch import Watch

log = logging.getLogger(__name__)

_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_CUDA_OPTIONS = {"prefer_nhwc": "1", "cudnn_conv_algo_search": "HEURISTIC"}
_SAME_AS_REQUESTED = 1
_SAVING = {
    "optimized_model_external_initializers_file_name": WEIGHTS,
    "optimized_model_external_initializers_min_size_in_bytes": "4096",
    # Packed weights are found again by their hash, so a CPU that packs otherwise uses its own.
    "save_external_prepacked_constant_initializers": "1",
}
_PROBE = Path(__file__).with_name("probe.onnx")
"""`MatMul(Conv(Sqrt(x), 3), 1)`, which takes 9 to 9.

Each of ONNX Runtime's own kernels, cuDNN and cuBLAS can lack code for a card, or fail to load,
and nothing shows it until one runs.
"""


def _onnxruntime() -> Any:
    try:
        import onnxruntime
    except ImportError:
        raise SetupError(
            "ONNX Runtime is not installed. Install Relatum with the extra [cpu] or [gpu]."
        ) from None
    return onnxruntime


def open_runtime(
    choice: DeviceChoice = "auto", threads: int | None = None, gpu_memory: float = GPU_MEMORY
) -> "OnnxRuntime":
    """The runtime for a device. Only `auto` may settle for the CPU, and a GPU build says so."""
    if choice == "cpu":
        return OnnxRuntime("cpu", threads)
    if choice == "auto" and _CUDA not in _onnxruntime().get_available_providers():
        return OnnxRuntime("cpu", threads)  # Installing the CPU build was the choice.
    try:
        runtime = _working_cuda(threads, gpu_memory)
    except DeviceError as error:
        if choice == "cuda":
            raise
        log.info("Device auto chose cpu. %s", error)
        return OnnxRuntime("cpu", threads)
    log.info("Device %s chose cuda.", choice)
    return runtime


def _working_cuda(threads: int | None, gpu_memory: float) -> "OnnxRuntime":
    ort = _onnxruntime()
    if _CUDA not in ort.get_available_providers():
        raise DeviceError(
            "CUDA is not usable: the installed ONNX Runtime is the CPU build. "
            "For a GPU, install Relatum with the extra [gpu] in place of [cpu]."
        )
    ort.preload_dlls()
    try:
        runtime = OnnxRuntime("cuda", threads, gpu_memory)
        runtime.self_test()
    except Exception as error:  # ONNX Runtime's errors have no common base.
        raise DeviceError(
            f"CUDA is not usable: {error} It needs a visible NVIDIA GPU, Turing or newer, "
            "and driver 580 or newer."
        ) from error
    return runtime


@cache
def _share_arena(gibibytes: float) -> None:
    """One bounded arena for the process. Otherwise each session keeps its own peak for good."""
    ort = _onnxruntime()
    place = ort.OrtMemoryInfo(
        "Cuda", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT
    )
    arena = {"max_mem": round(gibibytes * 2**30), "arena_extend_strategy": _SAME_AS_REQUESTED}
    ort.create_and_register_allocator_v2(_CUDA, place, {}, ort.OrtArenaCfg(arena))


class OnnxRuntime:
    def __init__(
        self, device: Device, threads: int | None = None, gpu_memory: float = GPU_MEMORY
    ) -> None:
        self.device = device
        self.threads = threads or usable_cores()
        self._ort, self._watch = _onnxruntime(), Watch(self.self_test)
        if device == "cuda":
            _share_arena(gpu_memory)
        self._probe = self._load(_PROBE.read_bytes(), {}, device == "cuda", heavy=False)

    @property
    def healthy(self) -> bool:
        return self._watch.healthy

    def self_test(self) -> None:
        """Raise unless the device computes. The arena also gives up the blocks that are idle."""
        options, nine = self._ort.RunOptions(), np.full((1, 1, 1, 1), 9, np.float32)
        if self.device == "cuda":
            options.add_run_config_entry("memory.enable_memory_arena_shrinkage", "gpu:0")
        if not np.allclose(self._probe.run(None, {"x": nine}, options), nine, rtol=0.01):
            raise DeviceError("The device gave a wrong result.")

    def open(
        self,
        graph: bytes,
        *,
        weights: Mapping[str, Array] | None = None,
        cpu_only: bool = False,
        heavy: bool = False,
    ) -> Session:
        if cpu_only or self.device == "cpu":
            return _CpuSession(self._load(graph, weights or {}, False, heavy))
        load = partial(self._load, graph, weights or {}, True, heavy)
        return _CudaSession(self._watch.call(load), self._watch)

    def open_prepared(
        self, graph: bytes, read_weights: Callable[[], Mapping[str, Array]], place: Path
    ) -> Session:
        def write(path: Path) -> None:
            weights = read_weights()  # The options point into them, so they must outlive the load.
            options = self._options(weights, threads=1)
            # The last level's layouts suit one kind of CPU, so they are left to each start.
            options.graph_optimization_level = self._ort.GraphOptimizationLevel.ORT_ENABLE_EXTENDED
            options.optimized_model_filepath = str(path)
            for key, value in _SAVING.items():
                options.add_session_config_entry(f"session.{key}", value)
            self._session(graph, options, _CPU)
            self._load(path, {}, on_cuda=False, heavy=False)

        path = prepared_graph(place.parent / f"ort-{self._ort.__version__}" / place.name, write)
        weights = {} if path else read_weights()
        return _CpuSession(self._load(path or graph, weights, on_cuda=False, heavy=True))

    def _options(self, weights: Mapping[str, Array], threads: int) -> Any:
        options = self._ort.SessionOptions()
        options.log_severity_level = 3
        options.intra_op_num_threads = threads
        # Threads spin between a run's layers, but give the cores back when it ends.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        # Plans are kept for each input shape, and photos come in endless shapes.
        options.enable_mem_pattern = False
        if weights:
            values = [self._ort.OrtValue.ortvalue_from_numpy(array) for array in weights.values()]
            options.add_external_initializers(list(weights), values)
        return options

    def _load(
        self, graph: bytes | Path, weights: Mapping[str, Array], on_cuda: bool, heavy: bool
    ) -> Any:
        options = self._options(weights, self.threads if heavy and not on_cuda else 1)
        # An arena keeps its largest request's memory for good. Only fixed shapes earn one.
        options.enable_cpu_mem_arena = heavy and not on_cuda
        if not on_cuda:
            return self._session(graph, options, _CPU)
        options.add_session_config_entry("session.disable_cpu_ep_fallback", "1")
        options.add_session_config_entry("session.use_env_allocators", "1")
        session = self._session(graph, options, (_CUDA, _CUDA_OPTIONS))
        if session.get_providers()[0] != _CUDA:
            raise DeviceError("ONNX Runtime could not load its CUDA libraries.")
        return session

    def _session(self, graph: bytes | Path, options: Any, provider: object) -> Any:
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
    def __init__(self, session: Any, watch: Watch) -> None:
        super().__init__(session)
        self._watch = watch

    def run(self, **inputs: Tensor) -> list[Array]:
        values = self._watch.call(partial(self._run_bound, inputs, "cpu"))
        return [value.numpy() for value in values]

    def keep(self, **inputs: Tensor) -> Tensor:
        return self._watch.call(partial(self._run_bound, inputs, "cuda"))[0]

    def _run_bound(self, inputs: Mapping[str, Tensor], destination: Device) -> list[Any]:
        """Binding waits for its copy, and a run for its stream, so nothing else need wait."""
        binding = self._session.io_binding()
        for name in self._inputs:
            if isinstance(value := inputs[name], np.ndarray):
                binding.bind_cpu_input(name, np.asarray(value, order="C"))
            else:
                binding.bind_ortvalue_input(name, value)
        for name in self._outputs:
            binding.bind_output(name, destination)
        self._session.run_with_iobinding(binding)
        return list(binding.get_outputs())

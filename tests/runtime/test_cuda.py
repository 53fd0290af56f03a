"""ONNX Runtime's real CUDA build: where it places each node, and how it fails.

This checks no numbers: the CUDA libraries here are stubs that compute nothing.
"""

import json
import os
import subprocess
import sys

import pytest

from relatum.bundle.bundle import find_bundles
from tests.helpers import ROOT, full_run_only, program

pytestmark = full_run_only

LIBRARIES = {
    "libcudart.so.13": "cuda",
    "libcublasLt.so.13": "cublasLt",
    "libcublas.so.13": "cublas",
    "libcuda.so.1": "cu",
}
MEMORY = """
void *calloc(unsigned long, unsigned long); void *memcpy(void *, const void *, unsigned long);
void *memset(void *, int, unsigned long);
long held, launched, device_waits, fault, no_code;
int cudaMallocHost(void **p, unsigned long n) { *p = calloc(n + 1, 1); return 0; }
int cudaHostAlloc(void **p, unsigned long n) { return cudaMallocHost(p, n); }
int cudaMalloc(void **p, unsigned long n) {
    long *block = calloc(n + 256, 1); held += *block = n; *p = block + 32; return 0;
}
int cudaFree(long *p) { if (p) held -= p[-32]; return 0; }
int __cudaLaunchKernel() { launched++; return 0; }
int cudaDeviceSynchronize() { device_waits++; return fault; }
int cudaStreamSynchronize() { return fault; }
int cudaGetLastError() { return launched && no_code ? 209 : fault; }
char * cudaGetErrorName() { return "cudaError"; }
char * cudaGetErrorString(int code) { return code == 209 ? "no kernel image" : "fault"; }
int cudaMemcpy(void *a, void *b, unsigned long n) { memcpy(a, b, n); return 0; }
int cudaMemcpyAsync(void *a, void *b, unsigned long n) { return cudaMemcpy(a, b, n); }
int cudaGetDeviceCount(int *n) { *n = 1; return 0; }
int cudaGetDevice(int *n) { *n = 0; return 0; }
int cudaGetDeviceProperties(void *p) { memset(p, 0, 900); return 0; }
"""
OPEN_GRAPHS = """
import json, sys
from pathlib import Path
from relatum.bundle.bundle import open_bundle
from relatum.bundle.hub import Hub
from relatum.settings import cache_folder

runtime, refusals = copying_runtime(6), {}
for path, owner in json.load(sys.stdin):
    weights = Hub(cache_folder()).weights(open_bundle(Path(owner[0])), owner[1]) if owner else None
    try:
        runtime.open(Path(path).read_bytes(), weights=weights)
    except Exception as error:
        refusals[path] = str(error)
print(json.dumps(refusals))
"""
OPEN_DETECTOR = """
from relatum.detector import Detector
from relatum.settings import cache_folder

print(json.dumps(outcome(Detector, copying_runtime(6), cache_folder())))
"""
PASS_TENSORS_ON = """
import json, numpy as np
from relatum.bundle.bundle import SHIPPED, open_bundle
from relatum.runtime.onnx import OnnxRuntime

bundle, runtime = open_bundle(SHIPPED / "cat"), OnnxRuntime("cuda")
upload, crop, join, take = (
    bundle.session(f"backbone/{name}.onnx", runtime) for name in ("upload", "crop", "join", "take")
)
image = upload.keep(pixels=np.zeros((300, 400, 3), np.uint8))
one = crop.keep(image=image, start=np.array([5, 9]), end=np.array([350, 90]))
both = join.keep(a=one, b=one)
(padded,) = take.run(batch=both, rows=np.arange(4) % 2)
print(json.dumps([image.device_name(), both.device_name(), both.shape(), padded.shape]))
"""
PREAMBLE = """
import ctypes, json, numpy as np, onnx.parser, onnxruntime, tempfile
from pathlib import Path
from relatum.runtime import onnx as service

def stub(name):
    return ctypes.c_long.in_dll(ctypes.CDLL("libcudart.so.13"), name)

def graph(operator, shape="n"):
    text = f"g (float[{shape}] x) => (float[{shape}] y) {{ y = {operator}(x) }}"
    model = onnx.parser.parse_model('<ir_version: 10, opset_import: ["" : 18]>' + text)
    return model.SerializeToString()

def copying_runtime(gibibytes):
    # Stubs can copy but not compute, so this one's self-test only copies.
    with tempfile.TemporaryDirectory() as folder:
        service._PROBE = Path(folder, "probe.onnx")
        service._PROBE.write_bytes(graph("Identity", "1, 1, 1, 1"))
        return service.OnnxRuntime("cuda", gpu_memory=gibibytes)

def outcome(work, *arguments, **inputs):
    try:
        work(*arguments, **inputs)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return "ok"

def megabytes(count):
    return np.zeros(count * 2**18, np.float32)

onnxruntime.preload_dlls = lambda: None
"""
FILL_MEMORY = """
runtime = copying_runtime(100 / 1024)
sessions = [runtime.open(graph("Sqrt")) for _ in range(6)]
growing = [outcome(each.keep, x=megabytes(20 + 5 * n)) for n, each in enumerate(sessions)]
too_large, after = (outcome(sessions[0].run, x=megabytes(size)) for size in (60, 45))
print(json.dumps([growing, too_large, after, runtime.healthy, stub("held").value / 2**20]))
"""
BREAK_DEVICE = """
runtime = copying_runtime(1)
session = runtime.open(graph("Sqrt"))
waits = stub("device_waits").value
session.run(x=megabytes(1))
found = {"waits": stub("device_waits").value - waits}
found["bad input"] = outcome(session.run, x=np.zeros((2, 2), np.float32)), runtime.healthy
stub("fault").value = 700
found["dead"] = outcome(session.keep, x=megabytes(1)), runtime.healthy
stub("fault").value = 0
found["later"] = outcome(session.run, x=megabytes(1)), runtime.healthy
print(json.dumps(found))
"""
LACK_CODE = """
stub("no_code").value = 1
print(json.dumps(outcome(service.open_runtime, "cuda")))
"""


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("onnxruntime-gpu")
    pins = (ROOT / "docker/requirements-cuda.txt").read_text().split()
    pin = next(line for line in pins if line.startswith("onnxruntime-gpu"))
    subprocess.run(
        [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", folder, pin],
        check=True,
    )
    return folder


def first_on_path(folder):
    return os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


@pytest.fixture(scope="module")
def on_stubs(wheel, tmp_path_factory):
    """Runs a script with the GPU wheel, over stub libraries."""
    stubs, provider = (
        tmp_path_factory.mktemp("stubs"),
        next(wheel.rglob("libonnxruntime_providers_cuda.so")),
    )
    listing = subprocess.check_output(
        [program("nm"), "-D", "--undefined-only", provider], text=True
    )
    sources = {library: MEMORY * (prefix == "cuda") for library, prefix in LIBRARIES.items()}
    for symbol in (line.split()[-1].split("@")[0] for line in listing.splitlines()):
        library = next(
            (name for name, start in LIBRARIES.items() if symbol.lstrip("_").startswith(start)),
            None,
        )
        if library and f" {symbol}(" not in MEMORY:
            sources[library] += f"int {symbol}() {{ return 0; }}\n"
    for library, source in (sources | {"libcurand.so.10": ""}).items():
        linking = [f"-Wl,-soname,{library},--default-symver", "-o", stubs / library]
        subprocess.run(
            [program("gcc"), "-shared", "-fPIC", "-xc", "-", *linking],
            input=source.encode(),
            check=True,
        )

    def run_script(script, text=""):
        env = os.environ | {"PYTHONPATH": first_on_path(wheel), "LD_LIBRARY_PATH": str(stubs)}
        output = subprocess.check_output(
            [sys.executable, "-c", PREAMBLE + script], input=text, env=env, text=True
        )
        return json.loads(output.splitlines()[-1])

    return run_script


@pytest.fixture
def refusals(on_stubs):
    """Opens graphs as the service does on CUDA, where a node that would fall back is an error."""
    return lambda graphs: on_stubs(OPEN_GRAPHS, json.dumps(graphs, default=str))


def test_every_node_of_every_gpu_graph_is_placed_on_cuda(refusals, camera_bundle):
    graphs = {
        bundle.path(name): (bundle.folder, name) if file.tensors else None
        for bundle in find_bundles() + find_bundles([camera_bundle])
        for name, file in bundle.manifest.files.items()
        if name.endswith(".onnx") and not file.cpu_only
    }
    for name in ("trunk.fp16.onnx", "crop.onnx", "visual.onnx", "attributes.onnx", "pooling.onnx"):
        assert any(path.name.endswith(name) for path in graphs)
    assert refusals([*graphs.items(), (ROOT / "service/relatum/runtime/probe.onnx", None)]) == {}


def test_every_node_of_the_detector_is_placed_on_cuda(on_stubs):
    assert on_stubs(OPEN_DETECTOR) == "ok"


def test_the_check_would_notice_a_node_on_the_cpu(refusals, tmp_path):
    from relatum_export.export.parsing import parse_graph

    (path := tmp_path / "cpu.onnx").write_bytes(
        parse_graph("g (float[2, 2] x) => (float y) { y = Det(x) }")
    )
    assert "fallback to CPU" in refusals([(path, None)])[str(path)]


def test_tensors_stay_on_the_device_between_graphs(on_stubs):
    assert on_stubs(PASS_TENSORS_ON) == ["cuda", "cuda", [2, 3, 224, 224], [4, 3, 224, 224]]


def test_all_graphs_share_bounded_memory_and_running_out_fails_one_call(on_stubs):
    growing, too_large, after, healthy, megabytes = on_stubs(FILL_MEMORY)
    assert growing == ["ok"] * 6  # They need 390 MB, if each keeps its own.
    assert too_large.startswith("OutOfMemory")
    assert (after, healthy) == ("ok", True)
    assert 90 <= megabytes <= 100


def test_any_failed_call_tests_the_device(on_stubs):
    found = on_stubs(BREAK_DEVICE)
    assert found["waits"] == 0
    assert "Invalid rank" in found["bad input"][0]
    assert found["bad input"][1]
    dead = ["DeviceError: The inference device has failed. Restart the server.", False]
    assert found["dead"] == found["later"] == dead


def test_a_card_that_the_build_has_no_code_for_is_refused_at_start(on_stubs):
    refusal = on_stubs(LACK_CODE)
    assert refusal.startswith("DeviceError: CUDA is not usable")
    assert "no kernel image" in refusal


def test_the_gpu_build_without_a_gpu_refuses_to_serve(wheel):
    env = os.environ | {"PYTHONPATH": first_on_path(wheel), "CUDA_VISIBLE_DEVICES": ""}
    command = [sys.executable, "-m", "relatum", "serve", "--only", "cat", "--device", "cuda"]
    done = subprocess.run(command, env=env, capture_output=True, text=True, timeout=120)
    assert done.returncode == 1
    assert "CUDA is not usable" in done.stderr

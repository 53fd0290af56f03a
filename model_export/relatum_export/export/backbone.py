"""The backbone's graphs: cropping, batching, and the trunk in three precisions."""

import copy
import hashlib
import re
import tempfile
from collections.abc import Container, Sequence
from pathlib import Path

import numpy as np
import onnx
import torch
from filelock import FileLock
from huggingface_hub import hf_hub_download
from onnx.helper import make_tensor_value_info
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from relatum.arrays import Floats
from relatum.bundle.bundle import Bundle, open_bundle
from relatum.bundle.hub import read_tensors, save_subset
from relatum.bundle.manifest import BACKBONE, REVISIONS, EncoderSpec, File, HubFile, Manifest
from relatum.errors import FileError
from relatum.runtime.onnx import OnnxRuntime
from relatum.scene.boxes import whole_pixels
from relatum.settings import cache_folder
from relatum.storage import digest, sha256_of
from relatum_export.data.scenes import LabelledScene, Split
from relatum_export.export.folder import write_bundle
from relatum_export.export.graphs import ExportError, to_fp16, trace
from relatum_export.export.parsing import parse_graph
from relatum_export.networks.trunk import CROP_SIZE, Trunk
from relatum_export.progress import progress

CALIBRATION_PHOTOS = 24
VGG_PREFIX = "features."
TOLERANCES = {"fp32": 1e-4, "fp16": 1e-2, "int8": 0.25}
"""The relative error in the feature maps at which export fails."""


def cropping_graphs(mean: Sequence[float], std: Sequence[float]) -> dict[str, bytes]:
    """The graphs around the trunk. Training and serving both crop through these."""
    upload = """upload (uint8[h, w, 3] pixels) => (uint8[3, h, w] image) {
        image = Transpose <perm = [2, 0, 1]> (pixels)
    }"""
    crop = f"""crop (uint8[3, h, w] image, int64[2] start, int64[2] end)
        => (float[1, 3, {CROP_SIZE}, {CROP_SIZE}] crop) {{
        window = Slice (image, start, end, xy_axes)
        batch = Unsqueeze (window, batch_axis)
        floats = Cast <to = 1> (batch)
        resized = Resize <mode = "linear", antialias = 1> (floats, , , size)
        centred = Sub (resized, mean)
        crop = Div (centred, std)
    }}"""
    join = """join (float[n, c, h, w] a, float[m, c, h, w] b) => (float[k, c, h, w] joined) {
        joined = Concat <axis = 0> (a, b)
    }"""
    take = """take (float[n, c, h, w] batch, int64[m] rows) => (float[m, c, h, w] taken) {
        taken = Gather (batch, rows)
    }"""
    centre, spread = 255 * np.array([mean, std], np.float32).reshape(2, 1, 3, 1, 1)
    return {
        "backbone/upload.onnx": parse_graph(upload),
        "backbone/crop.onnx": parse_graph(
            crop,
            xy_axes=np.array([2, 1]),
            batch_axis=np.array([0]),
            size=np.array([1, 3, CROP_SIZE, CROP_SIZE]),
            mean=centre,
            std=spread,
        ),
        "backbone/join.onnx": parse_graph(join),
        "backbone/take.onnx": parse_graph(take),
    }


def export_backbone(
    trunk: Trunk, name: str, crops: Floats, frozen: bool
) -> tuple[EncoderSpec, dict[str, bytes]]:
    """Export the trunk, calibrating INT8 on real `crops` `[n, 3, 224, 224]`.

    A frozen VGG's weights are left out, for the service to fill from the hub's file.
    """
    hub, weights = None, {}
    if frozen and trunk.is_vgg:
        hub, path = hub_file(f"timm/{name}", prefix=VGG_PREFIX)
        weights = read_tensors(path, re.escape(VGG_PREFIX))
    sample = crops[:2]
    fp32 = trace(trunk, {"crops": torch.tensor(sample)}, ["maps"], {"crops": "n"})
    with torch.no_grad():
        expected = trunk(torch.tensor(sample)).numpy()
    files = cropping_graphs(trunk.mean, trunk.std)
    models = {"int8": _int8(fp32, crops), "fp16": _fp16(fp32, weights), "fp32": fp32}
    for precision, model in progress(models.items(), "Checking the backbone", "precision"):
        graph = _without(model, weights).SerializeToString()
        (maps,) = OnnxRuntime("cpu").open(graph, weights=weights, heavy=True).run(crops=sample)
        error = np.linalg.norm(maps - expected) / np.linalg.norm(expected)
        if not error < TOLERANCES[precision]:
            raise ExportError(f"The {precision} backbone differs from PyTorch by {error:.1%}.")
        files[f"backbone/trunk.{precision}.onnx"] = graph
    return EncoderSpec(name=name, size=CROP_SIZE, weights=hub), files


def frozen_backbone(name: str, scenes: Sequence[LabelledScene]) -> Bundle:
    """A bundle with only this backbone in it, calibrated on these scenes' first photos."""
    usable = Split([scene for scene in scenes if scene.image_path and scene.objects], [])
    # With validation photos last, both splits get the same backbone, and share cached features.
    halves = usable.for_validation()
    photos = (halves.train + halves.test)[:CALIBRATION_PHOTOS]
    if not photos:
        raise FileError("The recipe reads pixels, and no training scene has an image_path.")
    key = digest(name, [hashlib.sha256(scene.image() or b"").digest() for scene in photos])
    folder = cache_folder() / "backbones" / key
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_suffix(".lock")):
        if folder.exists():
            return open_bundle(folder)
        trunk = Trunk(name)
        spec, files = export_backbone(trunk, name, _calibration_crops(trunk, photos), frozen=True)
        left_out = File(tensors=re.escape(VGG_PREFIX))
        trunks = {graph: left_out for graph in files if "/trunk." in graph}
        manifest = Manifest(
            name=name, encoders={BACKBONE: spec}, files=trunks if spec.weights else {}
        )
        return write_bundle(folder, manifest, files)


def _calibration_crops(trunk: Trunk, scenes: Sequence[LabelledScene]) -> Floats:
    """Each scene's whole frame and its first object, cropped as the service crops."""
    graphs, runtime, crops = cropping_graphs(trunk.mean, trunk.std), OnnxRuntime("cpu"), []
    upload, crop = (runtime.open(graphs[f"backbone/{name}.onnx"]) for name in ("upload", "crop"))
    for labelled in scenes:
        scene = labelled.scene(with_photo=True)
        assert scene.photo is not None
        pixels = scene.photo.pixels(at_least=(CROP_SIZE, CROP_SIZE))
        windows = np.array([[0, 0, 1, 1], *scene.xyxy[:1]])
        for box in whole_pixels(windows, (pixels.shape[1], pixels.shape[0])):
            crops.append(crop.keep(image=upload.keep(pixels=pixels), start=box[:2], end=box[2:]))
    return np.concatenate(crops)


def hub_file(
    repository: str, name: str = "model.safetensors", prefix: str | None = None
) -> tuple[HubFile, Path]:
    """Download a file, and describe it at the pinned revision, or else at today's."""
    path = Path(hf_hub_download(repository, name, revision=REVISIONS.get(repository)))
    file = HubFile(
        repository=repository, revision=path.parent.name, name=name, sha256=sha256_of(path)
    )
    if prefix is None:
        return file, path
    with tempfile.TemporaryDirectory() as folder:
        save_subset(path, prefix, subset := Path(folder, name))
        return file.model_copy(update={"prefix": prefix, "subset_sha256": sha256_of(subset)}), path


class _Crops(CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, crops: Floats) -> None:
        self._batches = ({"crops": crop[None]} for crop in progress(crops, "Calibrating", "crop"))

    def get_next(self) -> dict[str, Floats] | None:
        return next(self._batches, None)


def _int8(model: onnx.ModelProto, crops: Floats) -> onnx.ModelProto:
    """Weights stay fp32 in the file; ONNX Runtime quantises them as it loads the graph."""
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "fp32.onnx"), Path(folder, "int8.onnx")
        onnx.save(model, source)
        quantize_static(
            source,
            target,
            _Crops(crops),
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            per_channel=True,
            reduce_range=True,  # Without VNNI, full-range products saturate.
            extra_options={"AddQDQPairToWeight": True, "QuantizeBias": False},
        )
        return onnx.load(target)


def _fp16(source: onnx.ModelProto, left_out: Container[str]) -> onnx.ModelProto:
    """The hub's weights pass the converter as inputs, so they stay float32 until loaded."""
    model = copy.deepcopy(source)
    weights = [tensor for tensor in model.graph.initializer if tensor.name in left_out]
    for tensor in weights:
        model.graph.initializer.remove(tensor)
        model.graph.input.append(make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims))
    model = to_fp16(model)
    del model.graph.input[1:]
    model.graph.initializer.extend(weights)
    return model


def _without(model: onnx.ModelProto, names: Container[str]) -> onnx.ModelProto:
    for tensor in model.graph.initializer:
        if tensor.name in names:
            onnx.external_data_helper.set_external_data(tensor, location="hub")
            tensor.ClearField("raw_data")
    return model

"""Trains Context-LGM on the shared feature map, and decides what it may offer."""

from dataclasses import dataclass

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from torch import Tensor, nn

from relatum.arrays import Floats
from relatum.attributes import ATTRIBUTES
from relatum.encoders.regions import RegionEncoder
from relatum.errors import FileError
from relatum.scene.labels import GENERIC, Vocabulary, tidy
from relatum_export.data.corpus import folds_of
from relatum_export.data.features import CachedEncoder
from relatum_export.data.scenes import LabelledScene
from relatum_export.networks.lgm import ContextLgm, SideBySide, WithProbe, neighbours
from relatum_export.networks.regions import Projection
from relatum_export.progress import progress
from relatum_export.recipe import Attributes, AttributeSource
from relatum_export.training.checkpoint import Checkpoint, as_inputs
from relatum_export.training.loop import fit, in_batches, parameter_groups, training_device
from relatum_export.training.reuse import reused
from relatum_export.training.table import rows_where

FOLDS = 5
PROBE_FREEDOM = 3.0
PROJECTION_SAMPLE = 256


@dataclass(frozen=True)
class ObjectTable:
    """A row for each object whose attributes were labelled."""

    names: list[str]
    projection: Projection
    parts: Tensor
    scene: Tensor
    xyxy: Tensor
    aspect: Tensor
    neighbours: Tensor
    truth: Tensor
    fold: Tensor

    def score(self, net: ContextLgm, rows: Tensor) -> tuple[Tensor, Tensor]:
        inputs = self.parts[rows], self.scene[rows], self.xyxy[rows], self.aspect[rows]
        logits, generative = net.score(*inputs)
        return logits + self.neighbours[rows] @ net.by_neighbours, generative


def described(scenes: list[LabelledScene]) -> list[LabelledScene]:
    """The scenes that have a photo and some object with labelled attributes."""
    return [
        scene
        for scene in scenes
        if scene.image_path and any(item.attributes is not None for item in scene.objects)
    ]


def _names(scenes: list[LabelledScene]) -> list[str]:
    return sorted({tidy(a) for s in scenes for item in s.objects for a in item.attributes or []})


def read_objects(
    scenes: list[LabelledScene],
    settings: Attributes,
    backbone: CachedEncoder,
    vocabulary: Vocabulary,
    projection: Projection | None = None,
) -> ObjectTable:
    scenes = described(scenes)
    names = _names(scenes)
    if not names:
        raise FileError("[attributes] needs scenes with an image_path and objects' attributes.")

    def frame_map(labelled: LabelledScene) -> Tensor:
        return torch.tensor(backbone.extract(labelled.scene(with_photo=True)))

    if projection is None:
        some = scenes[:: max(1, len(scenes) // PROJECTION_SAMPLE)]
        sample = torch.cat([*map(frame_map, progress(some, "Sampling photos", "photo"))])
        projection = Projection(sample, settings.channels, settings.whitening)
    photos = progress(scenes, "Reading photos", "photo")
    rows = [
        _rows(scene, vocabulary, frame_map(scene), projection, names, fold)
        for scene, fold in zip(photos, folds_of(scenes, FOLDS), strict=True)
    ]
    columns = (torch.cat(column).to(training_device()) for column in zip(*rows, strict=True))
    return ObjectTable(names, projection, *columns)


def _rows(
    labelled: LabelledScene,
    vocabulary: Vocabulary,
    maps: Tensor,
    projection: Projection,
    names: list[str],
    fold: int,
) -> tuple[Tensor, ...]:
    scene = labelled.scene(vocabulary)
    written = [labelled.objects[index].attributes for index in scene.indices]
    chosen, every = [item is not None for item in written], torch.tensor(scene.xyxy)
    xyxy = every[chosen]
    truth = [[name in map(tidy, item) for name in names] for item in written if item is not None]
    parts, pooled = ContextLgm.regions(projection(maps), xyxy, maps.shape[-1])
    return (
        parts,
        pooled.expand(len(xyxy), -1, -1),
        xyxy,
        torch.full((len(xyxy), 1), scene.size[0] / scene.size[1]),
        neighbours(every, torch.tensor(scene.labels), len(vocabulary.trained))[chosen],
        torch.tensor(truth, dtype=torch.float32).reshape(-1, len(names)),
        torch.full((len(xyxy),), fold),
    )


def fit_lgm(table: ObjectTable, rows: Tensor, settings: Attributes) -> ContextLgm:
    labels = table.neighbours.shape[1] // 2
    net = ContextLgm(table.projection, labels, len(table.names), settings.variant, settings.dropout)
    rate = (table.truth.sum(0) + 1) / (len(table.truth) + 2)
    net.to(rows.device).classifier.bias.data = rate.logit()

    def loss(batch: Tensor) -> Tensor:
        logits, generative = table.score(net, batch)
        recognition = nn.functional.binary_cross_entropy_with_logits(
            logits, table.truth[batch], reduction="sum"
        )
        return recognition / len(batch) + generative

    others = (parameter for parameter in net.parameters() if parameter is not net.by_neighbours)
    own = {
        "params": [net.by_neighbours],
        "lr": settings.neighbour_learning_rate,
        "weight_decay": 0.02,
    }
    fit("attributes", net, loss, rows, settings, [*parameter_groups(others), own])
    return net


def validate(table: ObjectTable, settings: Attributes, fold: int = 0) -> tuple[Floats, Floats]:
    net = fit_lgm(table, rows_where(table.fold != fold), settings)
    return precisions(net, table, rows_where(table.fold == fold))


def precisions(net: ContextLgm, table: ObjectTable, rows: Tensor) -> tuple[Floats, Floats]:
    """Each attribute's AP on these rows, and its chance level."""
    logits = in_batches(lambda batch: table.score(net, batch)[0], rows)
    truth = table.truth[rows].T.cpu().numpy()
    found = [
        average_precision_score(true, scores) if true.any() else 0
        for scores, true in zip(logits.T.cpu().numpy(), truth, strict=True)
    ]
    return np.array(found), truth.mean(axis=1)


@dataclass(frozen=True)
class Trained:
    net: ContextLgm
    names: list[str]
    """The attributes that it offers."""
    figures: dict[str, dict[str, float]]
    """Every attribute's, on validation."""


def add_attributes(
    checkpoint: Checkpoint,
    settings: Attributes,
    by_source: list[list[LabelledScene]],
    vocabulary: Vocabulary,
    backbone: CachedEncoder,
    regions: RegionEncoder | None = None,
) -> None:
    merged: dict[tuple[str, ...], tuple[AttributeSource, list[LabelledScene]]] = {}
    for source, scenes in zip(settings.data, by_source, strict=True):
        merged.setdefault(tuple(_names(scenes)), (source, []))[1].extend(scenes)
    trained = []
    for source, scenes in merged.values():  # Sources with the same attributes teach one net.
        torch.manual_seed(torch.initial_seed())
        trained.append(train_attributes(source, settings, scenes, backbone, vocabulary))
    checkpoint.manifest["attributes"] = [name for part in trained for name in part.names]
    figures = {name: own for part in trained for name, own in part.figures.items()}
    checkpoint.manifest["figures"]["attribute_validation"] = figures
    shown = [scene.scene(vocabulary, with_photo=True) for scene in described(by_source[0])[:6]]
    names, net = ("maps", "xyxy", "labels", "aspect"), SideBySide([part.net for part in trained])
    inputs = [{"maps": backbone.extract(scene)} | scene.graph_inputs() for scene in shown]
    samples = [as_inputs({name: own[name] for name in names}) for own in inputs]
    if regions is None:
        return checkpoint.add(ATTRIBUTES, net, samples)
    for sample, own in zip(samples, inputs, strict=True):
        sample["regions"] = torch.tensor(regions.of_objects(own["maps"], own["xyxy"]))
    probes = [
        _fit_probe(scenes, part.names, backbone, regions)
        for (_, scenes), part in zip(merged.values(), trained, strict=True)
    ]
    weight, bias = map(torch.cat, zip(*probes, strict=True))
    return checkpoint.add(ATTRIBUTES, WithProbe(net, weight, bias), samples)


def _fit_probe(
    scenes: list[LabelledScene], names: list[str], backbone: CachedEncoder, regions: RegionEncoder
) -> tuple[Tensor, Tensor]:
    vectors, written = [], []
    for labelled in progress(described(scenes), "Reading regions", "photo"):
        scene = labelled.scene(with_photo=True)
        own = [labelled.objects[index].attributes for index in scene.indices]
        if chosen := [place for place, item in enumerate(own) if item is not None]:
            vectors.append(regions.of_objects(backbone.extract(scene), scene.xyxy[chosen]))
            written += [set(map(tidy, item)) for item in own if item is not None]
    features = WithProbe.features(torch.tensor(np.concatenate(vectors))).numpy()
    fitted = [
        LogisticRegression(C=PROBE_FREEDOM, max_iter=300).fit(
            features, [name in own for own in written]
        )
        for name in names
    ]
    weights, biases = [one.coef_[0] for one in fitted], [one.intercept_[0] for one in fitted]
    return torch.tensor(np.array(weights)).float(), torch.tensor(biases).float()


def train_attributes(
    source: AttributeSource,
    settings: Attributes,
    scenes: list[LabelledScene],
    backbone: CachedEncoder,
    vocabulary: Vocabulary,
) -> Trained:
    """Each source gets a net of its own: colours and postures only crowd each other's latents."""
    table = read_objects(scenes, settings, backbone, vocabulary)

    def train() -> tuple[ContextLgm, list[list[float]]]:
        held_out = np.array(validate(table, settings)).tolist()
        return fit_lgm(table, rows_where(table.fold >= 0), settings), held_out

    code = ("networks/lgm", "networks/regions", "training/attributes", "training/loop")
    data = (table.parts, table.xyxy, table.aspect, table.neighbours, table.truth, table.fold)
    net, held_out = reused(train, (torch.initial_seed(), settings), code, data)
    found, chance = np.array(held_out)
    needed = np.minimum(settings.least_lift * chance, (1 + chance) / 2)
    kept = np.flatnonzero(found >= np.maximum(needed, chance + settings.least_gain)).tolist()
    if not kept:
        raise FileError(f"No attribute of {source.name} clearly beats chance. Add more scenes.")
    names = [table.names[column] for column in kept]
    offered = torch.stack([_offered(source, name, vocabulary) for name in names], dim=1)
    net.cpu().offer(offered, torch.tensor(kept))
    figures = {
        name: {"ap": round(100 * float(ap), 1), "chance": round(100 * float(level), 1)}
        for name, ap, level in zip(table.names, found, chance, strict=True)
    }
    return Trained(net, names, figures)


def _offered(source: AttributeSource, name: str, vocabulary: Vocabulary) -> Tensor:
    """For each label row, whether the attribute can apply to it."""

    def among(labels: list[str]) -> Tensor:
        rows = {vocabulary.row(label) for label in labels} - {GENERIC}
        return torch.tensor([row in rows for row in range(len(vocabulary.trained))])

    if allowed := source.only_for.get(name, source.applies_to):
        return among(allowed)
    return ~among(source.never_for)

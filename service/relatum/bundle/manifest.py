"""A bundle's `manifest.json`. docs/bundles.md describes each graph's inputs and outputs."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

FORMAT_VERSION = 1
MANIFEST = "manifest.json"

Link = Literal["softmax", "sigmoid"]
Window = Literal["union", "frame"]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class File(Part):
    sha256: str
    cpu_only: bool
    """Whether it stays off the GPU: INT8, trees, and nets too small to gain from one."""


class HubWeights(Part):
    """Frozen weights that the bundle's backbone graphs leave out."""

    repository: str
    sha256: str
    """Of the repository's `model.safetensors`."""
    prefix: str
    """The backbone uses the tensors whose names start with this."""
    subset_sha256: str
    """Of a safetensors file with those tensors alone, which is what gets cached."""


class BackboneSpec(Part):
    name: str
    crop_size: int
    weights: HubWeights | None
    """None where the graphs hold their own weights."""


class VisualSpec(Part):
    window: Window
    """What the backbone sees for a pair: its union, or the whole frame."""
    cap: float | None
    """The most that pixels can move a logit, either way."""
    has_attention: bool


class Manifest(Part):
    format_version: int = FORMAT_VERSION
    name: str
    description: str
    predicates: list[str]
    rarity: list[float]
    """What a `specificity` of 1 adds to each predicate's logit."""
    link: Link
    """How logits become probabilities."""
    confidence_power: float = 1.0
    """The product of a pair's two confidences is raised to this."""
    backbone: BackboneSpec | None = None
    visual: VisualSpec | None = None
    attributes: list[str] = []
    files: dict[str, File] = {}
    recipe: dict[str, Any] = {}
    data: dict[str, Any] = {}
    figures: dict[str, Any] = {}

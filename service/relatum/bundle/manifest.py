"""A bundle's `manifest.json`. docs/internals.md describes each graph's inputs and outputs."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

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
    caps: list[float] | None
    """The most that pixels can move each predicate's logit, either way. None is no limit."""
    has_attention: bool


class MemorySpec(Part):
    classes: list[str]
    """The labels that a box can be given; empty where only confidences are refined."""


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
    memory: MemorySpec | None = None
    files: dict[str, File] = {}
    recipe: dict[str, Any] = {}
    data: dict[str, Any] = {}
    figures: dict[str, Any] = {}

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        caps = self.visual.caps if self.visual else None
        if {len(self.rarity), len(caps or self.rarity)} != {len(self.predicates)}:
            raise ValueError("predicates, rarity and caps differ in length")
        if (self.visual or self.attributes or self.memory) and not self.backbone:
            raise ValueError("the model reads pixels and has no backbone")
        return self

"""A bundle's `manifest.json`. docs/internals.md describes each graph's inputs and outputs."""

import re
from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, model_validator

from relatum.runtime.session import Device, Precision

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
BACKBONE = "backbone"
"""The key of the image encoder whose maps attributes and camera memory read."""

REVISIONS = {
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "google/siglip2-base-patch16-224": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
}
"""The hub revisions that Relatum's own models are pinned to."""

Link = Literal["softmax", "sigmoid"]


class Part(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class File(Part):
    sha256: str = ""
    cpu_only: bool = False
    """Whether it stays off the GPU: INT8, trees, and nets too small to gain from one."""
    shared: bool = False
    """Whether it lies among the package's shared files, and not in the bundle's folder."""
    tensors: str | None = None
    """A pattern for the names of the encoder's weights that this graph leaves out."""
    int8: str | None = None
    """A pattern for those that it takes as INT8 `[inputs, outputs]`, each with a `.scale`."""


class HubFile(Part):
    """A frozen file on the Hugging Face hub."""

    repository: str
    revision: str
    name: str = "model.safetensors"
    sha256: str
    prefix: str | None = None
    """If set, only the tensors whose names start with this are cached."""
    subset_sha256: str | None = None
    """Of a safetensors file with those tensors alone."""


class EncoderSpec(Part):
    """A frozen network. Its graphs lie in a folder of the bundle, under the encoder's key."""

    name: str
    size: int
    """Pixels along a crop's side, or tokens in a sentence."""
    precisions: dict[Device, Precision] = {"cpu": "int8", "cuda": "fp16"}
    weights: HubFile | None
    """None where the graphs hold their own weights."""
    tokenizer: HubFile | None = None


class ScorerSpec(BaseModel):
    """`kind` names a module of `relatum.scorers`, which reads any other fields."""

    model_config = ConfigDict(extra="allow", frozen=True)

    kind: str = "boxes"


class MemorySpec(Part):
    classes: list[str]
    """The labels that a box can be given; empty where only confidences are refined."""
    names_only: bool = False
    """Whether it learnt from true boxes alone, and so names boxes and leaves their confidences."""


class Manifest(Part):
    format_version: int = FORMAT_VERSION
    name: str
    description: str = ""
    predicates: list[str] = []
    more_predicates: list[str] = []
    """Trained too, but scored only where a request names them."""
    rarity: list[float] = []
    """What a `specificity` of 1 adds to each predicate's logit."""
    thresholds: dict[str, float] = {}
    """For each predicate, the score that had the best F1 on validation."""
    other_threshold: float = 0.2
    """For any predicate without one, and for unseen phrases."""
    link: Link = "sigmoid"
    """How logits become probabilities."""
    confidence_power: float = 1.0
    """The product of a pair's two confidences is raised to this."""
    scorer: ScorerSpec = ScorerSpec()
    encoders: dict[str, EncoderSpec] = {}
    attributes: list[str] = []
    memory: MemorySpec | None = None
    files: dict[str, File] = {}
    recipe: dict[str, Any] = {}
    data: dict[str, Any] = {}
    figures: dict[str, Any] = {}

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if len(self.rarity) != len(self.predicates + self.more_predicates):
            raise ValueError("predicates and rarity differ in length")
        if (self.attributes or self.memory) and BACKBONE not in self.encoders:
            raise ValueError("the model reads pixels and has no backbone")
        return self


def migrated(fields: dict[str, Any]) -> dict[str, Any]:
    """A manifest of any released version, as the current one. No file changes its name."""
    if fields["format_version"] != 1:
        return fields
    fields = fields | {"format_version": 2}
    if visual := fields.pop("visual", None):
        fields["scorer"] = {"kind": "crops", **visual}
    if backbone := fields.pop("backbone", None):
        if weights := backbone["weights"]:
            weights = weights | {"revision": REVISIONS.get(weights["repository"], "main")}
            left_out = {"tensors": re.escape(weights["prefix"])}
            fields["files"] = {
                name: file | left_out if name.startswith("backbone/trunk.") else file
                for name, file in fields["files"].items()
            }
        spec = {"name": backbone["name"], "size": backbone["crop_size"], "weights": weights}
        fields["encoders"] = {BACKBONE: spec}
    return fields

"""The response."""

from pydantic import BaseModel, Field

from relatum.contract.camera import CameraReport
from relatum.contract.fields import Box, Name, omitted_when_unset


class Entity(BaseModel):
    """An object, with its label and box as the caller sent them."""

    index: int = Field(description="Its position in `objects`.")
    label: str | None
    box: Box
    id: Name | None = None


class ScoredEntity(Entity):
    """An object that the server detected or refined."""

    score: float


class Attention(BaseModel):
    """Where the model looked to score a predicate."""

    box: Box = Field(description="The pair's union, as `xyxy` pixels of `image_size`.")
    weights: list[list[float]] = Field(description="Rows of a grid over that box; they sum to 1.")


class Triplet(BaseModel):
    subject: Entity
    predicate: str
    object: Entity
    score: float = Field(description="The chance that a person labelling the photo writes this.")
    attention: Attention | None = omitted_when_unset("With `attention`.")


class Attribute(BaseModel):
    subject: Entity
    attribute: str
    score: float


class Found(BaseModel):
    """What one pattern of `find` matched."""

    count: int = Field(description="Its matches, before `distinct` and `top_k`.")
    without: list[int] = Field(description="The objects that fit its subject and are in no match.")


class Notice(BaseModel):
    """A warning: the request was answered, but perhaps not as the caller meant it."""

    code: str
    field: str
    message: str


class Response(BaseModel):
    id: Name | None
    model: str
    image_size: list[int] = Field(description="`[width, height]` of the frame of the boxes.")
    warnings: list[Notice]
    labels: dict[str, str | None] = Field(
        description="The trained label that each label was read as; null where it is unknown."
    )
    predicates: dict[str, str | None] | None = omitted_when_unset(
        "With `predicates`: the trained predicate that each one means, or null."
    )
    triplets: list[Triplet] = Field(description="Best first.")
    found: list[Found] | None = omitted_when_unset("With `find`: an entry for each pattern.")
    attributes: list[Attribute] | None = omitted_when_unset("With `attributes`; best first.")
    objects: list[ScoredEntity] | None = omitted_when_unset("Where detected or refined.")
    camera: CameraReport | None = omitted_when_unset("With `camera`.")


class ModelInfo(BaseModel):
    name: str
    description: str
    predicates: list[str]
    attributes: list[str]
    needs_image: bool
    has_attention: bool
    has_memory: bool
    device: str = Field(description="Where its backbone runs; `cpu` for a model without one.")
    precision: str
    checksum: str = Field(description="It changes whenever the model's files do.")
    thresholds: dict[str, float] = Field(
        default={}, description="The least score at which `find` matches each trained predicate."
    )
    other_threshold: float | None = Field(default=None, description="That of any other phrase.")

"""The request."""

from typing import Annotated, Literal

from pydantic import Field

from relatum.contract.camera import Camera
from relatum.contract.fields import Box, Count, Fraction, Index, Input, Name, Side

BoxFormat = Literal["xyxy", "xywh", "cxcywh"]
Size = Annotated[list[Side], Field(min_length=2, max_length=2)]
Phrase = Annotated[str, Field(max_length=200)]
Label = Annotated[str, Field(min_length=1, max_length=200)]
Pair = Annotated[list[Index], Field(min_length=2, max_length=2)]


class Object(Input):
    """One labelled box."""

    label: str | None = Field(
        default=None,
        min_length=1,
        max_length=200,
        description="A name, such as `person`. Only `cat-open` takes a box without one.",
    )
    box: Box = Field(description="Four numbers, read as `box_format` says.")
    score: Fraction = Field(default=1.0, description="The detector's confidence.")
    id: Name | None = Field(default=None, description="Your own name for the object, echoed.")
    index: Index | None = Field(
        default=None,
        exclude=True,
        description="Ignored, so that a response's objects can be sent back as they are.",
    )


class Pattern(Input):
    """Something to find. A part that is left out matches anything."""

    subject: Label | None = Field(default=None, description="It also finds synonyms and kinds.")
    predicate: Phrase | None = None
    object: Label | None = None
    min_score: Fraction | None = Field(
        default=None, description="The request's if that is sent, and else the model's threshold."
    )


class Detect(Input):
    """Options for the detector, in a request without `objects`."""

    min_score: Fraction | None = Field(default=None, description="Leave out less confident boxes.")
    labels: list[Label] | None = Field(
        default=None, min_length=1, max_length=200, fail_fast=True, description="Keep only these."
    )


class Request(Input):
    """A photo, its objects, and what to say about them."""

    id: Name | None = Field(default=None, description="Echoed.")
    image: str | None = Field(default=None, description="Base64, or a `data:` URL.")
    objects: list[Object] | None = Field(
        default=None, fail_fast=True, description="Leave out to have the server detect them."
    )
    box_format: BoxFormat = "xyxy"
    normalized: bool = Field(default=False, description="Boxes are fractions of the frame.")
    image_size: Size | None = Field(
        default=None,
        description="`[width, height]` of the frame that the boxes are in. "
        "The upright image's by default; required without `image`.",
    )
    model: str | None = Field(
        default=None, description="The server's default: `cat-open`, unless it was set otherwise."
    )
    top_k: Count = Field(default=10, description="The most triplets to return.")
    min_score: Fraction = Field(default=0.0, description="Leave out triplets that score less.")
    predicates_per_pair: Count = Field(default=1, description="Up to the model's predicates.")
    predicates: list[Phrase] | None = Field(
        default=None,
        min_length=1,
        max_length=2000,
        fail_fast=True,
        description="Choose among these; for `cat-open`, any phrases. Scores are not renormalised.",
    )
    find: list[Pattern] | None = Field(
        default=None,
        min_length=1,
        max_length=200,
        fail_fast=True,
        description="In place of `predicates`: give the triplets that match these patterns.",
    )
    distinct: bool | None = Field(
        default=None,
        description="Leave out triplets that restate better ones. True unless `pairs` is sent.",
    )
    detect: Detect | None = None
    specificity: Fraction = Field(
        default=0.0, description="Higher favours rare predicates (`ride`) over common ones (`on`)."
    )
    pairs: list[Pair] | None = Field(
        default=None,
        fail_fast=True,
        description="`[subject, object]` indices that you know to be related. All by default.",
    )
    attention: bool = Field(default=False, description="Give each triplet its attention map.")
    attributes: bool = Field(default=False, description="Also give states and attributes.")
    min_attribute_score: Fraction = Field(
        default=0.5, description="Leave out attributes that score less."
    )
    camera: Camera | None = Field(default=None, description="Refine boxes with its memory.")

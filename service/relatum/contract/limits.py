"""How large a request may be."""

from pydantic import BaseModel, ConfigDict, Field


class Limits(BaseModel):
    """Past any of these a request is refused, never answered approximately."""

    model_config = ConfigDict(frozen=True)

    max_body_bytes: int = Field(default=64 * 2**20, gt=0, description="Bytes in a request body.")
    max_answer_bytes: int = Field(default=64 * 2**20, gt=0, description="Bytes in a JSON reply.")
    max_pixels: int = Field(default=80_000_000, gt=0, description="Pixels in a photo.")
    max_objects: int = Field(default=500, gt=0, description="Objects in a scene.")
    max_batch_items: int = Field(default=64, gt=0, description="Items in a batch call.")
    max_crops: int = Field(default=2048, gt=0, description="Backbone passes for one scene.")
    max_new_phrases: int = Field(
        default=600,
        gt=0,
        description="Labels and predicates in a request that a model has no stored vector for.",
    )
    max_cameras: int = Field(default=1000, gt=0, description="Cameras with a memory.")

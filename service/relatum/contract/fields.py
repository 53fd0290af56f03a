"""Types that requests and responses share."""

from typing import Annotated, Any

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    StrictInt,
    StrictStr,
)


class Input(BaseModel):
    """Something a caller sends: unknown fields and non-finite numbers are errors."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True)


def _as_written(box: list[float]) -> list[float]:
    return [int(value) if value % 1 == 0 and abs(value) < 2**53 else value for value in box]


def _without_point(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def omitted_when_unset(description: str) -> Any:
    """A response field that appears only when the request calls for it."""
    return Field(default=None, exclude_if=lambda value: value is None, description=description)


Box = Annotated[
    list[float],
    Field(min_length=4, max_length=4),
    PlainSerializer(_as_written, return_type=list[int | float]),
]
Name = Annotated[StrictStr, Field(max_length=1024)] | StrictInt
Fraction = Annotated[float, Field(ge=0, le=1)]
# Data frames write a whole number as `640.0`.
Index = Annotated[int, Field(ge=0), BeforeValidator(_without_point)]
Count = Annotated[int, Field(ge=1, le=10_000), BeforeValidator(_without_point)]
Side = Annotated[int, Field(ge=1, le=1_000_000), BeforeValidator(_without_point)]

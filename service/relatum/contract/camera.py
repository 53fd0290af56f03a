"""The parts of the contract for fixed cameras."""

import re
from datetime import datetime
from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, Field, field_validator

from relatum.contract.fields import Input

Term = Literal["short", "long"]
CameraId = Annotated[str, Field(min_length=1, max_length=200)]


class Camera(Input):
    """Which fixed camera took the photo, and when."""

    id: CameraId
    time: AwareDatetime = Field(strict=False, description="ISO 8601, with a zone.")

    @field_validator("time", mode="before")
    @classmethod
    def _written_as_a_date(cls, time: object) -> object:
        """Pydantic reads any number as a time since 1970, and so 20270105083000 as in 2612."""
        if not re.match(r"\d{4}-\d\d-", str(time)):
            raise ValueError("this is not an ISO 8601 time")
        return time

    @field_validator("time")
    @classmethod
    def _plausible(cls, time: datetime) -> datetime:
        if not 1900 < time.year < 9000:
            raise ValueError("the year is out of range")
        return time


class AttendedFrame(BaseModel):
    time: datetime
    memory: Term
    weight: float = Field(description="Its share of that memory's attention, over all objects.")


class CameraReport(BaseModel):
    id: str
    attended: list[AttendedFrame] = Field(description="The frames that were attended to most.")


class BankSummary(BaseModel):
    frames: int
    entries: int
    capacity: int = Field(description="Past this many entries, the oldest frames go.")
    oldest: datetime | None
    newest: datetime | None


class CameraSummary(BaseModel):
    """What is remembered of a camera. It is features, and never photos."""

    id: str
    short_term: BankSummary
    long_term: BankSummary

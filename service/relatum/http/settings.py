"""How the HTTP layer behaves."""

from pydantic import BaseModel, ConfigDict, Field, SecretStr


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    api_key: SecretStr | None = Field(default=None, min_length=1)
    max_queue: int = Field(
        default=32, gt=0, description="Requests with photos, running or waiting."
    )
    deadline: float = Field(default=120.0, gt=0, description="Seconds from arrival to answer.")

"""Every error that Relatum raises on purpose. Each message says how to put things right."""

from collections.abc import Iterable
from difflib import get_close_matches


class RelatumError(Exception):
    """The root of the tree."""


class SetupError(RelatumError):
    """The service cannot start as it is installed or configured."""


class BundleError(SetupError):
    """A model bundle is missing, damaged or too new."""


class DeviceError(RelatumError):
    """The inference device cannot be used, or has stopped working."""


class StoreError(RelatumError):
    """Camera memory cannot be reached."""


class FileError(RelatumError):
    """A file that the user named cannot be read as what it should be."""


class InvalidRequest(RelatumError):
    """The caller must change `field`, a path such as `objects[2].box`."""

    def __init__(self, field: str, message: str) -> None:
        super().__init__(field, message)
        self.field = field
        self.message = message

    def __str__(self) -> str:
        return f"{self.field}: {self.message}"


class LimitExceeded(InvalidRequest):
    """The request is well formed, but larger than a stated limit."""


class BodyTooLarge(LimitExceeded):
    """The request has too many bytes."""


class Overloaded(RelatumError):
    """There is no room for the request now. It may be sent again."""


class OutOfMemory(RelatumError):
    """The GPU has no room for this request now. It still works."""


class Stalled(RelatumError):
    """The caller stopped sending."""


class Cancelled(RelatumError):
    """Nobody is waiting for the answer any more."""


class DeadlineExceeded(RelatumError):
    """The request ran out of time."""


def quote(text: str, length: int = 60) -> str:
    """Quote a user's text for a message: short, printable and on one line."""
    return repr(text[:length] + ("..." if len(text) > length else ""))


def suggest(name: str, valid: Iterable[str]) -> str:
    """A sentence that offers the valid name close to a misspelt one, or else the choice."""
    names = list(valid)
    if close := get_close_matches(name[:60].lower(), names, n=1, cutoff=0.7):
        return f"Did you mean {close[0]!r}?"
    if len(names) > 30:
        return f"None of the {len(names)} valid names is close."
    return f"Choose from: {', '.join(names)}."

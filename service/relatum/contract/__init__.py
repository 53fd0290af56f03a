"""What callers send and receive, by any route or command."""

from relatum.contract.parsing import parse, parse_request
from relatum.contract.request import BoxFormat, Object, Request
from relatum.contract.response import (
    Attention,
    Attribute,
    Entity,
    ModelInfo,
    Notice,
    Response,
    ScoredEntity,
    Triplet,
)

__all__ = [
    "Attention",
    "Attribute",
    "BoxFormat",
    "Entity",
    "ModelInfo",
    "Notice",
    "Object",
    "Request",
    "Response",
    "ScoredEntity",
    "Triplet",
    "parse",
    "parse_request",
]

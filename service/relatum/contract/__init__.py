"""What callers send and receive, by any route or command."""

from relatum.contract.parsing import parse, parse_request
from relatum.contract.request import BoxFormat, Detect, Object, Pattern, Request
from relatum.contract.response import (
    Attention,
    Attribute,
    Entity,
    Found,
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
    "Detect",
    "Entity",
    "Found",
    "ModelInfo",
    "Notice",
    "Object",
    "Pattern",
    "Request",
    "Response",
    "ScoredEntity",
    "Triplet",
    "parse",
    "parse_request",
]

"""Options that `predict` and `batch` share: the request's fields, and the user's files."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from relatum.errors import FileError


def _field(*names: str, summary: str) -> Any:
    return Option(*names, help=summary, rich_help_panel="Request")


ModelOption = Annotated[str | None, _field(summary="`cat`, `cat-fast`, `spatial`, or your own.")]
TopKOption = Annotated[int | None, _field(summary="The most triplets to give; 10 by default.")]
MinScoreOption = Annotated[float | None, _field(summary="Leave out triplets that score less.")]
SpecificityOption = Annotated[float | None, _field(summary="From 0 to 1; favours rare predicates.")]
AttributesOption = Annotated[
    bool, _field("--attributes", summary="Also give states and attributes.")
]
AttentionOption = Annotated[bool, _field("--attention", summary="Show where the model looked.")]
OptionsOption = Annotated[str | None, _field(summary="Any other fields, as a JSON object.")]
NamesOption = Annotated[
    Path | None,
    Option(exists=True, dir_okay=False, help="Class names, for YOLO labels or COCO results."),
]


def fields(
    options: str | None,
    model: str | None,
    top_k: int | None,
    min_score: float | None,
    specificity: float | None,
    attributes: bool,
    attention: bool,
) -> dict[str, Any]:
    """The request fields that the command line sets."""
    try:
        others = {**json.loads(options or "{}")}
    except (ValueError, TypeError):
        raise BadParameter(
            'expected JSON, such as {"predicates": ["ride"]}', param_hint="--options"
        ) from None
    values = {"model": model, "top_k": top_k, "min_score": min_score, "specificity": specificity}
    flags = {"attributes": attributes or None, "attention": attention or None}
    return others | {name: value for name, value in (values | flags).items() if value is not None}


def keep_apart(output: Path, *others: Path | None) -> None:
    if any(path and path.resolve() == output.resolve() for path in others):
        raise FileError(
            f"{output} is already used by this command, and would be lost. Choose another name."
        )

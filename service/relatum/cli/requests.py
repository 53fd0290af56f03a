"""Options that `predict` and `batch` share: the request's fields, and the user's files."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from relatum.errors import FileError
from relatum.files.hints import BoxFrame, ClassIds, Columns, FormatName


def _field(*names: str, summary: str) -> Any:
    return Option(*names, help=summary, rich_help_panel="Request")


def _hint(*names: str, summary: str, **checks: Any) -> Any:
    return Option(*names, help=summary, rich_help_panel="Reading labels", **checks)


ModelOption = Annotated[str | None, _field(summary="A shipped model's name, or your own.")]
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
    _hint(summary="Class names, for labels that hold only numbers.", exists=True, dir_okay=False),
]
FormatOption = Annotated[
    FormatName | None,
    _hint("--format", summary="Read only this format. `photos` reads no labels at all."),
]
ClassIdsOption = Annotated[
    ClassIds | None, _hint(summary="How class numbers count through a plain list of names.")
]
ColumnsOption = Annotated[Columns | None, _hint(summary="What follows the class in a YOLO row.")]
BoxFrameOption = Annotated[
    BoxFrame | None,
    _hint(summary="Where the boxes were drawn, if the labels' size ignores EXIF rotation."),
]
DryRunOption = Annotated[bool, _hint("--dry-run", summary="Say what was found, and stop.")]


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


def keep_apart(output: Path, *others: Path | str | None) -> None:
    """Refuse to write over a file that the command also reads or writes, by whatever name."""
    if _identity(output) in map(_identity, filter(None, others)):
        raise FileError(
            f"{output} is already used by this command, and would be lost. Choose another name."
        )


def _identity(path: Path | str) -> object:
    try:
        status = Path(path).stat()
    except FileNotFoundError:
        return Path(path).resolve()
    return status.st_dev, status.st_ino

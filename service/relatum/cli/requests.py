"""Options that `predict` and `batch` share: the request's fields, and the user's files."""

import json
from pathlib import Path
from typing import Annotated, Any

from typer import BadParameter, Option

from relatum.cli.common import with_options
from relatum.errors import FileError
from relatum.files.hints import BoxFrame, ClassIds, Columns, FormatName


def _field(*names: str, summary: str) -> Any:
    return Option(*names, help=summary, rich_help_panel="Request")


def _hint(*names: str, summary: str, **checks: Any) -> Any:
    return Option(*names, help=summary, rich_help_panel="Reading labels", **checks)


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


def request_fields(
    model: Annotated[str | None, _field(summary="A shipped model's name, or your own.")] = None,
    find: Annotated[
        list[str] | None,
        _field(summary="Give only what matches SUBJECT,PREDICATE,OBJECT; `*` is any. Repeatable."),
    ] = None,
    predicates: Annotated[
        list[str] | None, _field(summary="Choose among these phrases: riding,leaning on.")
    ] = None,
    top_k: Annotated[
        int | None, _field(summary="The most triplets to give; 10 by default.")
    ] = None,
    min_score: Annotated[
        float | None, _field(summary="Leave out triplets that score less.")
    ] = None,
    specificity: Annotated[
        float | None, _field(summary="From 0 to 1; favours rare predicates.")
    ] = None,
    distinct: Annotated[
        bool | None, _field("--distinct/--no-distinct", summary="Leave out restatements.")
    ] = None,
    attributes: Annotated[
        bool, _field("--attributes", summary="Also give states and attributes.")
    ] = False,
    attention: Annotated[
        bool, _field("--attention", summary="Show where the model looked.")
    ] = False,
    detect_labels: Annotated[
        list[str] | None, _field(summary="Detect only these: person,horse.")
    ] = None,
    detect_min_score: Annotated[
        float | None, _field(summary="The least confidence of a detection.")
    ] = None,
    options: Annotated[str | None, _field(summary="Any other fields, as a JSON object.")] = None,
) -> dict[str, Any]:
    """The request fields that the command line sets."""
    try:
        others = {**json.loads(options or "{}")}
    except (ValueError, TypeError):
        raise BadParameter(
            'expected JSON, such as {"predicates_per_pair": 2}', param_hint="--options"
        ) from None
    return others | _given(
        model=model,
        find=[*map(_pattern, find)] if find else None,
        predicates=_listed(predicates),
        top_k=top_k,
        min_score=min_score,
        specificity=specificity,
        distinct=distinct,
        attributes=attributes or None,
        attention=attention or None,
        detect=_given(labels=_listed(detect_labels), min_score=detect_min_score) or None,
    )


def _given(**values: object) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}


def _listed(texts: list[str] | None) -> list[str] | None:
    return [part.strip() for part in ",".join(texts).split(",")] if texts else None


def _pattern(text: str) -> dict[str, str]:
    parts = [part.strip() for part in text.split(",")]
    if len(parts) != 3:
        message = f"{text!r} should have three parts, as in person,riding,horse or person,wear,*"
        raise BadParameter(message, param_hint="--find")
    named = zip(("subject", "predicate", "object"), parts, strict=True)
    return {name: part for name, part in named if part not in ("*", "")}


with_fields = with_options("given", request_fields)
"""Gives a command the options above, and hands it their fields as `given`."""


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

"""The table by predicate that `teach`, `run` and `evaluate` print."""

from collections.abc import Mapping
from typing import Any

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text
from sklearn.metrics import average_precision_score

from relatum.arrays import Array, Floats
from relatum_export.metrics.measures import percent

LEAST_EXAMPLES = 5
"""Of both true and false ones, for a predicate's figures to say anything."""

_COLUMNS = {
    "true": ("True", 0),
    "false": ("False", 0),
    "ap_frequency": ("AP by\nlabels", 1),
    "ap_no_pixels": ("AP, no\npixels", 1),
    "ap": ("AP", 1),
    "ap_before": ("AP\nbefore", 1),
    "ap_after": ("AP\nafter", 1),
    "threshold": ("Threshold", 3),
    "precision": ("Precision", 0),
    "recall": ("Recall", 0),
}
"""Each figure's heading and decimal places."""

Rows = Mapping[str, Mapping[str, Any]]
"""Each predicate's figures, of which any may be None."""


def ap_of(scores: Floats, true: Array) -> float:
    return percent(average_precision_score(true, scores))


def at_threshold(scores: Floats, true: Array, threshold: float) -> dict[str, float]:
    hits, found = (true & (scores >= threshold)).sum(), (scores >= threshold).sum()
    precision, recall = percent(hits / max(1, found)), percent(hits / true.sum())
    return {"threshold": threshold, "precision": precision, "recall": recall}


def print_table(console: Console, rows: Rows, notes: Mapping[str, str], legend: str) -> None:
    """`notes` has a word or two for some predicates."""
    shown = {key: own for key, own in _COLUMNS.items() if any(key in row for row in rows.values())}
    table = Table(
        Column("Predicate", overflow="fold"),
        *(Column(heading, justify="right", no_wrap=True) for heading, _ in shown.values()),
        Column(no_wrap=True),
        box=None,
        pad_edge=False,
        collapse_padding=True,
    )
    for name, row in rows.items():
        cells = ("-" if row[key] is None else f"{row[key]:.{n}f}" for key, (_, n) in shown.items())
        printable = "".join(filter(str.isprintable, name)).encode(console.encoding, "replace")
        table.add_row(Text(printable.decode(console.encoding)), *cells, notes.get(name))
    console.print(table)
    console.print(legend, highlight=False, markup=False)

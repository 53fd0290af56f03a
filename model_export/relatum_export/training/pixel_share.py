"""Decides, on pairs that were left out of training, how much of what pixels add is served."""

import logging
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from torch import Tensor

from relatum_export.metrics.measures import mean_average_precision, percent

log = logging.getLogger(__name__)

SHARES = (1.0, 0.5, 0.25)
"""A head that is only too sure of itself may still win at a smaller share."""


class Trial(NamedTuple):
    share: float
    """The largest that beat boxes and labels alone, or 0."""
    figures: dict[str, object]


def try_pixels(
    logits: Tensor,
    changes: Tensor,
    true: Tensor,
    known: Tensor,
    loss_of: Callable[[Tensor], Tensor],
    margin: float = 0.0,
) -> Trial:
    """The tensors are `[m, predicates]`: without pixels, what pixels add, and two masks.

    To win, pixels must lower the summed loss by `margin`, and rank no worse.
    """

    def measure(share: float) -> dict[str, float]:
        own = logits + share * changes
        best = own.masked_fill(~known, -np.inf).argmax(dim=1, keepdim=True)
        rows = (part.cpu().numpy() for part in (known.nonzero()[:, 1], own[known], true[known]))
        return {
            "loss": round(float(loss_of(own).sum()), 2),
            "top_1": percent(float(true.gather(1, best).float().mean())),
            "map": mean_average_precision(*rows),
        }

    def wins(own: dict[str, float]) -> bool:
        gain = own["top_1"] + own["map"] - without["top_1"] - without["map"]
        return own["loss"] <= without["loss"] - margin and gain >= 0

    without, trials = measure(0), {share: measure(share) for share in SHARES}
    share = next((share for share, own in trials.items() if wins(own)), 0.0)
    with_pixels = trials[share or 1.0]
    log.info(
        "On %d validation pairs, top-1 is %.1f with pixels and %.1f without; mAP is %.1f and %.1f.",
        len(logits),
        *(own[name] for name in ("top_1", "map") for own in (with_pixels, without)),
    )
    figures = {"pairs": len(logits), "share": share, "with": with_pixels, "without": without}
    return Trial(share, {"pixel_validation": figures})

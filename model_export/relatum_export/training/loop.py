"""The one training loop."""

import math
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any

import torch
from torch import Tensor, nn

from relatum_export.progress import progress
from relatum_export.recipe import Schedule


def training_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def fit(
    title: str,
    module: nn.Module,
    loss_of: Callable[[Tensor], Tensor],
    rows: Tensor,
    schedule: Schedule,
    groups: Iterable[dict[str, Any]] | None = None,
) -> None:
    """Minimise `loss_of(batch)` over shuffled batches of `rows`, with AdamW and a cosine decay.

    `groups` takes the place of the module's parameters where their rates differ.
    """
    steps = max(schedule.epochs * math.ceil(len(rows) / schedule.batch_size), schedule.least_steps)
    steps = min(steps, schedule.most_steps or steps)
    optimiser = torch.optim.AdamW(
        groups or parameter_groups(module.parameters()),
        lr=schedule.learning_rate,
        weight_decay=schedule.weight_decay,
        fused=True,
    )
    rates = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: _rate(step / steps, steps))
    batches = islice(_batches(rows, schedule.batch_size), steps)
    module.train()
    for batch in progress(batches, f"Training {title}", "step", steps):
        optimiser.zero_grad()
        loss_of(batch).backward()
        optimiser.step()
        rates.step()
    module.eval()


def parameter_groups(parameters: Iterable[Tensor], **settings: float) -> list[dict[str, Any]]:
    """Biases are spared weight decay: a rare predicate's has to stay far below zero."""
    every = list(parameters)
    return [
        {"params": [item for item in every if item.ndim > 1], **settings},
        {"params": [item for item in every if item.ndim <= 1], "weight_decay": 0.0, **settings},
    ]


def _rate(progress: float, steps: int) -> float:
    warm_up = min(1.0, (progress + 1 / steps) / 0.05)
    return warm_up * (1 + math.cos(math.pi * progress)) / 2


def _batches(rows: Tensor, size: int) -> Iterator[Tensor]:
    while len(rows):
        yield from rows[torch.randperm(len(rows), device=rows.device)].split(size)


@torch.no_grad()
def in_batches(compute: Callable[[Tensor], Tensor], rows: Tensor, size: int = 512) -> Tensor:
    return torch.cat([compute(batch) for batch in rows.split(size)])

"""Reads boxes out of feature maps, with matrix products that export and run anywhere."""

import torch
from torch import Tensor, nn


def coverage(low: Tensor, high: Tensor, cells: int) -> Tensor:
    """How much of each of `cells` equal cells lies between `low` and `high`: `[..., cells]`."""
    edges = torch.arange(cells, device=low.device)
    return (
        torch.minimum(high[..., None] * cells, edges + 1)
        - torch.maximum(low[..., None] * cells, edges)
    ).relu()


def box_mask(xyxy: Tensor, cells: int) -> Tensor:
    """How much of each cell boxes `[..., 4]` cover: `[..., cells * cells]`, row by row."""
    left, top, right, bottom = xyxy.unbind(-1)
    rows, columns = coverage(top, bottom, cells), coverage(left, right, cells)
    return (rows[..., :, None] * columns[..., None, :]).flatten(-2)


def pooling_weights(xyxy: Tensor, cells: int, grid: int) -> Tensor:
    """RoI pooling as weights `[m, grid * grid, cells * cells]`, for boxes `[m, 4]`.

    Each bin averages the cells that it covers, in proportion to how much it covers them.
    """
    left, top, right, bottom = xyxy[:, None].unbind(-1)
    rows, columns = _bins(top, bottom, cells, grid), _bins(left, right, cells, grid)
    weights = rows[:, :, None, :, None] * columns[:, None, :, None, :]
    return weights.reshape(-1, grid * grid, cells * cells)


def _bins(low: Tensor, high: Tensor, cells: int, grid: int) -> Tensor:
    step = (high - low) / grid
    starts = low + step * torch.arange(grid, device=low.device)
    # The margin keeps a bin far thinner than a cell from vanishing in float32.
    covered = coverage(starts - 1e-4, starts + step + 1e-4, cells)
    return covered / covered.sum(-1, keepdim=True)


class Projection(nn.Module):
    """Turns maps into rows of cells, and rescales or whitens their channels. It isn't trained."""

    mean: Tensor
    basis: Tensor

    def __init__(self, sample: Tensor, channels: int | None, whitening: float = 1.0) -> None:
        """Fit to maps `[n, C, cells, cells]`. With no `channels`, only their scale changes.

        At a `whitening` of 1 every component gets the same variance, and at 0 each keeps its own.
        """
        super().__init__()
        self.whitens = channels is not None
        self.channels = channels or sample.shape[1]
        cells = self._cells(sample)
        self.register_buffer("mean", cells.mean((0, 1)))
        if channels is None:
            self.register_buffer("basis", 1 / cells.square().mean().sqrt())
        else:
            variances, directions = torch.linalg.eigh(torch.cov(cells.flatten(0, 1).T))
            variances, directions = variances[-channels:], directions[:, -channels:]
            scales = (variances + 1e-3 * variances[-1]) ** (-whitening / 2)
            overall = (variances * scales.square()).mean().sqrt()
            self.register_buffer("basis", directions * scales / overall)

    def forward(self, maps: Tensor) -> Tensor:
        """`[n, C, cells, cells]` to `[n, cells * cells, channels]`."""
        cells = self._cells(maps)
        return (cells - self.mean) @ self.basis if self.whitens else cells * self.basis

    def _cells(self, maps: Tensor) -> Tensor:
        cells = maps.flatten(2).transpose(1, 2)
        # A few huge activations would otherwise decide the principal components.
        if not self.whitens:
            return cells
        root = (cells.abs() + 1e-2).sqrt()
        return torch.where(cells < 0, 0.2 - root, root)  # The two halves meet at zero.

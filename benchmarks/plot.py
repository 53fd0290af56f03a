"""Latency against box count."""

from pathlib import Path

from matplotlib.figure import Figure

from benchmarks.latency import MODELS, Figures


def plot_latency(by_boxes: Figures, path: Path) -> None:
    counts = list(map(int, by_boxes))
    lines = {"the paper's method": [row["baseline_mean_ms"] for row in by_boxes.values()]}
    lines |= {model: [row[model]["mean_ms"] for row in by_boxes.values()] for model in MODELS}
    figure = Figure((7.5, 4.2), dpi=110, layout="constrained")
    axes = figure.subplots()
    for name, values in lines.items():
        axes.loglog(counts, values, "o-", label=name)
    axes.legend(frameon=False)
    axes.set_xticks(counts, map(str, counts))
    axes.set_yticks(
        [1, 10, 100, 1e3, 1e4, 6e4, 6e5, 3.6e6],
        ["1 ms", "10 ms", "100 ms", "1 s", "10 s", "1 min", "10 min", "1 h"],
    )
    axes.set(xlabel="boxes in the photo", ylabel="mean time to answer")
    axes.minorticks_off()
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path)

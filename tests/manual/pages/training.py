"""The photos and scenes that docs/training.md takes its reader to have."""

from tests.drawings import crate_scene
from tests.helpers import write_lines


def prepare(folder):
    (folder / "data").mkdir()
    write_lines(folder / "scenes.jsonl", [crate_scene(number, folder) for number in range(20)])
    (folder / crate_scene(100, folder)["image_path"]).rename(folder / "new.png")
    for name, numbers in (("train", range(40)), ("test", range(100, 112))):
        write_lines(folder / f"data/{name}.jsonl", [*map(placed, numbers)])


def placed(number):
    """A crate on a pallet, or beside it."""
    x, y, beside = 10 + 7 * number % 50, 10 + 11 * number % 50, number % 2
    left, top = x + 90 * beside, y + 30 * beside
    return {
        "image_size": [224, 224],
        "objects": [
            {"label": "crate", "box": [left, top, left + 50, top + 50]},
            {"label": "pallet", "box": [x, y + 50, x + 80, y + 80]},
        ],
        "relationships": [
            {"subject": 0, "predicate": ("stacked on", "waiting by")[beside], "object": 1}
        ],
    }

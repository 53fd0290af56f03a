"""Says whether teaching worked: a table by predicate, and a picture of the worst mistakes."""

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps
from rich.console import Console

from relatum.arrays import Floats
from relatum.scene.boxes import sides, union, within
from relatum_export.data.scenes import LabelledScene
from relatum_export.data.truth import TRUE, UNKNOWN
from relatum_export.evaluation.table import LEAST_EXAMPLES, print_table
from relatum_export.teaching.examples import Examples
from relatum_export.teaching.lesson import LEAST_PHOTOS, Lesson, Verdict

TILE, CAPTION, ACROSS, MISTAKES = 320, 44, 4, 12
_NOTES = {
    "kept old": "teaching made it worse, so it is scored as before.",
    "level only": "its pairs keep their old order, which was better, at the level of the others.",
    "too few": f"it was taught, but telling how well takes {LEAST_EXAMPLES} true and "
    f"{LEAST_EXAMPLES} false examples,\nwith the true ones in {LEAST_PHOTOS} photos.",
}


def print_verdicts(verdicts: dict[str, Verdict]) -> None:
    notes = {name: _note(verdict) for name, verdict in verdicts.items()}
    legend = ["AP is average precision. Each figure is from photos left out of the fit."]
    told = [(v.ap_before, v.ap_after) for v in verdicts.values() if v.ap_before and v.ap_after]
    if told:
        before, served = np.mean([(old, max(old, new)) for old, new in told], axis=0)
        legend.insert(0, f"Mean AP was {before:.1f}, and is now {served:.1f}.")
    legend += [f"{note}: {meaning}" for note, meaning in _NOTES.items() if note in notes.values()]
    rows = {name: asdict(verdict) for name, verdict in verdicts.items()}
    print_table(Console(), rows, notes, "\n".join(legend))


def _note(verdict: Verdict) -> str:
    if verdict.ap_after is None:
        return "too few"
    return "kept old" if not verdict.taught else "" if verdict.share else "level only"


def draw_mistakes(
    scenes: Sequence[LabelledScene], examples: Examples, lesson: Lesson
) -> Image.Image:
    """The held-out scores that are farthest from the truth. Subjects are yellow, objects blue."""
    errors = np.abs((examples.truth == TRUE) - lesson.held_out) * (examples.truth != UNKNOWN)
    order = np.argsort(-errors.max(axis=1), kind="stable")[:MISTAKES]
    worst = order[errors[order].any(axis=1)].tolist()
    height = TILE + CAPTION
    sheet = Image.new("RGB", (ACROSS * TILE, max(1, -(-len(worst) // ACROSS)) * height), "white")
    for place, row in enumerate(worst):
        labelled, column = scenes[examples.scenes[row]], errors[row].argmax()
        subject, object_ = (labelled.objects[index].label or "box" for index in examples.pairs[row])
        said = "true" if examples.truth[row, column] == TRUE else "false"
        caption = (
            f"{subject} {examples.predicates[column]} {object_}"[:44]
            + f"\n{said}, scored {lesson.held_out[row, column]:.2f}; scene {labelled.id}"[:46]
        )
        x, y = place % ACROSS * TILE, place // ACROSS * height
        sheet.paste(_tile(labelled, examples.pairs[row].tolist()), (x, y))
        ImageDraw.Draw(sheet).text(
            (x + 4, y + TILE + 2), caption, "black", ImageFont.load_default(14)
        )
    return sheet


def _tile(labelled: LabelledScene, pair: list[int]) -> Image.Image:
    scene = labelled.scene(with_photo=True)
    assert scene.photo is not None
    boxes: Floats = scene.xyxy[scene.indices.searchsorted(pair)]
    around = union(*boxes)
    window = (around + np.outer([-0.15, 0.15], sides(around)).ravel()).clip(0, 1)
    photo = Image.fromarray(scene.photo.pixels(at_least=(4 * TILE, 4 * TILE)))
    shape = sides(window) * scene.size
    width, height = np.maximum(1, (TILE - 4) * shape / shape.max()).astype(int).tolist()
    tile = photo.resize((width, height), box=tuple(window * (photo.size * 2)))
    for box, colour in zip(
        within(boxes, window) * (tile.size * 2), ("yellow", "deepskyblue"), strict=True
    ):
        ImageDraw.Draw(tile).rectangle(box.tolist(), outline=colour, width=2)
    return ImageOps.pad(ImageOps.expand(tile, 2, "white"), (TILE, TILE), color="white")

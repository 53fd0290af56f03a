"""Chooses the score at which `find` takes each of a model's predicates as a match."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from relatum.predictor import Predictor
from relatum_export.data.corpus import read_source
from relatum_export.metrics.measures import LEAST_THRESHOLD, best_threshold
from relatum_export.progress import progress
from relatum_export.recipe import Recipe
from relatum_export.training.unseen import LEAST_EXAMPLES

MOST_SCENES = 300


def served_thresholds(predictor: Predictor, recipe: Recipe, root: Path) -> dict[str, float]:
    """By validation scenes: a complete source's if one has the predicate, and else the first's."""
    (model,), found = predictor.describe(), {}
    for source in [recipe.data[0], *(source for source in recipe.data[1:] if source.complete)]:
        scenes = read_source(source, root, "validation").test
        scenes = [scene for scene in scenes if scene.image_path or not model.needs_image]
        rows = defaultdict(list)
        for scene in progress(scenes[:MOST_SCENES], "Choosing thresholds"):
            request = scene.request(
                find=[{"min_score": LEAST_THRESHOLD}], top_k=10_000, distinct=False
            )
            written = {(row.subject, row.predicate, row.object) for row in scene.relationships}
            triplets = predictor.predict(request, scene.image()).triplets
            scores = {(t.subject.index, t.predicate, t.object.index): t.score for t in triplets}
            for key in written | scores.keys():
                if not source.complete or scene.objects[key[0]].attributes is not None:
                    rows[key[1]].append((scores.get(key, 0.0), key in written))
        for name, own in rows.items():
            levels, true = np.array(own).T
            if true[levels > 0].sum() >= LEAST_EXAMPLES:
                found[name] = best_threshold(levels, true > 0, least=LEAST_THRESHOLD)
    return dict(sorted(found.items()))

"""Trains the relationship model that a recipe describes, stage by stage."""

import logging
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from relatum.bundle.bundle import LABELS, Bundle
from relatum.bundle.manifest import BACKBONE, Manifest
from relatum.runtime.session import Runtime
from relatum.scorers.boxes import PAIRS, PREDICATES
from relatum.scorers.crops import VISUAL, Spec
from relatum_export.data.corpus import Corpus, read_corpus, read_source
from relatum_export.data.features import CachedEncoder, caching_encoders
from relatum_export.data.scenes import LabelledScene
from relatum_export.networks.pairs import EveryPair
from relatum_export.networks.trunk import Trunk
from relatum_export.recipe import Recipe
from relatum_export.training.attributes import add_attributes
from relatum_export.training.checkpoint import Checkpoint, Inputs, as_inputs
from relatum_export.training.predicates import calibrate, rarity, train_predicates
from relatum_export.training.prior import add_prior
from relatum_export.training.related import train_related
from relatum_export.training.reuse import reused
from relatum_export.training.table import PairTable, Truth, every_pair, read_truth
from relatum_export.training.trees import train_rates, train_trees
from relatum_export.training.visual import VisualTask, fine_tune, train_visual

log = logging.getLogger(__name__)

CALIBRATION_CROPS = 48
TRUNK = "trunk"
"""The key of the crops that a fine-tuned backbone is calibrated on."""


def train_relations(
    recipe: Recipe,
    root: Path,
    runtime: Runtime,
    frozen: Callable[[str, list[LabelledScene]], Bundle],
) -> Checkpoint:
    """`frozen` gives the bundle of a backbone, calibrated on some scenes."""
    corpus = read_corpus(recipe, root)
    sources = recipe.attributes.data if recipe.attributes else []
    states = [read_source(source, root, recipe.split).train for source in sources]
    torch.manual_seed(recipe.seed)
    table = every_pair(corpus, recipe.pairs)
    truth = read_truth(corpus, table)
    log.info("%d scenes, %d labelled pairs.", len(corpus.examples), len(truth.pairs))
    related, predicates, held_out = _boxes_and_labels(recipe, corpus, table, truth)
    if recipe.pairs.calibrate and held_out is not None:
        predicates = calibrate(predicates, held_out, truth, recipe.pairs.link)
        held_out = predicates.adjust(held_out).detach()
    if recipe.pairs.language_prior:
        torch.manual_seed(recipe.seed)
        predicates = add_prior(predicates, recipe.pairs.language_prior, corpus, truth, root)

    checkpoint = Checkpoint(_manifest(recipe, corpus, truth).model_dump())
    checkpoint.files[LABELS] = corpus.labels.vocabulary.model_dump_json().encode()
    scenes = [example.scene for example in corpus.examples if len(example.scene.xyxy) > 1]
    checkpoint.add(PAIRS, EveryPair(related), [as_inputs(s.graph_inputs()) for s in scenes[:8]])
    checkpoint.add(PREDICATES, predicates, [_pair_inputs(table, size) for size in (2, 1, 500)])
    if recipe.visual or recipe.attributes:
        labelled = [example.labelled for example in corpus.examples]
        log.info("Preparing %s.", recipe.backbone)
        bundle = frozen(recipe.backbone, labelled + (states[0] if states else []))
        backbone = CachedEncoder(bundle, BACKBONE, caching_encoders(runtime))
        if recipe.visual:
            # With no model of boxes, there is nothing for the head to lose to.
            has_rival = recipe.visual.validated and recipe.pairs.model != "none"
            settings = recipe.visual.model_copy(update={"validated": has_rival})
            task = VisualTask(corpus, truth, held_out, recipe.pairs.link, backbone, settings)
            _add_visual(checkpoint, task, recipe)
        if recipe.attributes:
            torch.manual_seed(recipe.seed)
            add_attributes(
                checkpoint, recipe.attributes, states, corpus.labels.vocabulary, backbone
            )
        if recipe.attributes or VISUAL in checkpoint.networks:
            checkpoint.add_encoders(bundle)
        backbone.batcher.close()
    return checkpoint


def _boxes_and_labels(
    recipe: Recipe, corpus: Corpus, table: PairTable, truth: Truth
) -> tuple[Any, nn.Module, Tensor]:
    """P(related), P(predicate) and its held-out logits. Recipes that agree on them share them."""
    settings = recipe.pairs.model_dump(exclude={"calibrate", "language_prior", "specificity_scale"})
    sources = [(s.weight, s.own_habits, s.distractors, s.teaches_related) for s in recipe.data]
    code = [f"networks/{name}" for name in ("context", "geometry", "pairs", "trees")]
    code += [f"training/{name}" for name in ("loop", "predicates", "related", "table", "trees")]
    pairs = (table.geometry[:, 0], table.labels, table.related, table.source, table.fold)
    related, predicates, held_out = reused(
        partial(_train_boxes_and_labels, recipe, corpus, table, truth),
        (recipe.seed, sources, settings, recipe.related, sorted(corpus.valid)),
        code,
        (torch.tensor(corpus.labels.vectors), *pairs, truth.counts, truth.known),
    )
    return related, predicates, held_out


def _train_boxes_and_labels(
    recipe: Recipe, corpus: Corpus, table: PairTable, truth: Truth
) -> tuple[nn.Module | None, nn.Module, Tensor | None]:
    # These two score a whole triplet, related or not, so they need no P(related).
    if recipe.pairs.model == "trees":
        return None, train_trees(corpus, table, recipe.seed), None
    if recipe.pairs.model == "rates":
        return None, train_rates(corpus, table), None
    predicates, held_out = train_predicates(corpus, truth, recipe.pairs)
    torch.manual_seed(recipe.seed)
    related = train_related(corpus, table, recipe.related) if recipe.related.enabled else None
    return related, predicates, held_out


def _manifest(recipe: Recipe, corpus: Corpus, truth: Truth) -> Manifest:
    scenes = Counter(example.source for example in corpus.examples)
    return Manifest(
        name=recipe.name,
        description=recipe.description,
        predicates=corpus.predicates,
        rarity=rarity(truth.counts, truth.pairs.source, recipe.pairs.specificity_scale),
        link=recipe.pairs.link,
        confidence_power=recipe.pairs.confidence_power,
        recipe=recipe.model_dump(mode="json"),
        data={
            source.name: {
                "scenes": scenes[number],
                "pairs": int(truth.counts[truth.pairs.source == number].any(1).sum()),
            }
            for number, source in enumerate(corpus.sources)
        },
    )


def _add_visual(checkpoint: Checkpoint, task: VisualTask, recipe: Recipe) -> None:
    torch.manual_seed(recipe.seed)
    settings, trunk = task.settings, None
    if settings.fine_tune:
        head, trunk, trial = fine_tune(task, Trunk(recipe.backbone))
    else:
        head, trial = train_visual(task)
    if trial:
        head.share = trial.share
        checkpoint.manifest["figures"] |= trial.figures
    if not head.share:
        log.warning(
            "The visual head did not clearly beat boxes and labels on validation, so it is left "
            "out. This model's relationships need no photo. More photos may change that."
        )
        checkpoint.manifest["description"] = "Boxes and labels only. Pixels lost on validation."
        return
    if trunk:
        rows = task.rows()
        crops, *_ = task.read(rows[:: max(1, len(rows) // CALIBRATION_CROPS)], task.crops)
        checkpoint.trunk = dict(trunk.cpu().state_dict())
        checkpoint.samples[TRUNK] = [as_inputs({"crops": crops})]
    samples = []
    for rows in (task.rows()[[0, -1, -1]], task.rows()[:1], task.rows()[:12]):
        maps, map_rows, boxes = task.read(rows, task.maps)
        subject, object_ = task.truth.pairs.labels[rows].T
        inputs = {"maps": maps, "map_rows": map_rows, "boxes": boxes}
        samples.append(as_inputs(inputs | {"subject": subject, "object": object_}))
    caps = None if head.caps is None else (head.share * head.caps).tolist()
    spec = Spec(window=settings.window, caps=caps, has_attention=head.attention is not None)
    checkpoint.manifest["scorer"] = spec.model_dump()
    checkpoint.add(VISUAL, head, samples)


def _pair_inputs(table: PairTable, count: int) -> Inputs:
    rows = torch.tensor(np.linspace(0, len(table) - 1, count), dtype=torch.long)
    return as_inputs(dict(zip(("features", "subject", "object"), table.inputs(rows), strict=True)))

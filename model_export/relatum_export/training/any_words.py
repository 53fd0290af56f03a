"""Trains a model of any words, stage by stage."""

import logging
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits as cross_entropy

from relatum.bundle.bundle import LABELS, Bundle
from relatum.bundle.manifest import BACKBONE, Manifest, ScorerSpec
from relatum.encoders.regions import RegionEncoder
from relatum.encoders.text import Phrase, label_phrase, predicate_phrase
from relatum.errors import FileError
from relatum.runtime.session import Runtime
from relatum.scene.predicates import parse_predicate
from relatum.scorers.any_words import HEAD, Spec, asked_inputs
from relatum.scorers.boxes import PAIRS
from relatum_export.data.corpus import read_source
from relatum_export.data.features import CachedEncoder, caching_encoders
from relatum_export.data.scenes import LabelledScene
from relatum_export.data.words import WordTable, encode_words, listed, open_vocabulary
from relatum_export.networks.any_words import (
    GEOMETRY,
    HEADROOM,
    LABEL_CHANNELS,
    Ensemble,
    EveryPair,
    Member,
    Pixels,
    Whitening,
)
from relatum_export.networks.open_head import (
    AnyPhrase,
    OpenHead,
    Presence,
    ZeroShot,
    presence_factor,
)
from relatum_export.networks.pairs import Standardise
from relatum_export.recipe import AnyWords, Recipe
from relatum_export.training.attributes import add_attributes
from relatum_export.training.checkpoint import Checkpoint, Inputs, as_inputs
from relatum_export.training.loop import in_batches
from relatum_export.training.members import Lessons, read_truth, train_ceiling, train_member
from relatum_export.training.pixel_share import Trial, try_pixels
from relatum_export.training.predicates import rarity
from relatum_export.training.presence import read_pixels, train_presence
from relatum_export.training.unseen import (
    HeldOut,
    choose_thresholds,
    fit_any_phrase,
    trust_table,
)
from relatum_export.training.word_pairs import (
    FOLDS,
    Example,
    PairPixels,
    PixelReader,
    WordPairs,
    choose_predicates,
    read_scenes_by_source,
    sample_examples,
    tabulate,
)

log = logging.getLogger(__name__)

WEAK_PIXEL_SHARE = 0.6
"""Without complete labels, what pixels add to a logit is partly noise, and is scaled by this."""
SPECIFICITY_SCALE = 1.15


def train_any_words(
    recipe: Recipe, root: Path, runtime: Runtime, siglip: Bundle, held_out: Collection[str] = ()
) -> Checkpoint:
    """`held_out` verbs are left out with every pair that has one, so that they can be tested."""
    assert recipe.any_words is not None
    settings, encoders = recipe.any_words, caching_encoders(runtime)
    parts = [_without(scenes, held_out) for scenes in read_scenes_by_source(recipe, root)]
    offered, more = choose_predicates(recipe.data, parts, settings.least_examples)
    scenes = [scene for part in parts for scene in part]
    vocabulary = open_vocabulary({item.label for scene in scenes for item in scene.objects})
    words = encode_words(_phrases(scenes, settings), siglip, encoders)
    torch.manual_seed(recipe.seed)
    examples = sample_examples(recipe.data, parts, vocabulary, recipe.seed)
    pairs = tabulate(examples, words, offered + more)
    log.info("%d scenes, %d pairs.", len(examples), len(pairs.source))
    images = CachedEncoder(siglip, BACKBONE, encoders)
    regions = RegionEncoder(siglip, BACKBONE, encoders)
    reader = PixelReader(images, regions, examples)
    trainer = _Trainer(recipe, words, offered + more, pairs, reader.true_pixels())
    every_pair, head, chosen = trainer.train(settings, reader, len(vocabulary.trained))

    counts = Counter(example.source for example in examples)
    manifest = Manifest(
        name=recipe.name,
        description=recipe.description,
        predicates=offered,
        more_predicates=more,
        rarity=rarity(trainer.lessons.true.float(), pairs.source, SPECIFICITY_SCALE),
        **chosen,
        scorer=ScorerSpec(
            **Spec(phrases={p: predicate_phrase(p) for p in offered + more}).model_dump()
        ),
        recipe=recipe.model_dump(mode="json"),
        data={source.name: {"scenes": counts[number]} for number, source in enumerate(recipe.data)},
    )
    checkpoint = Checkpoint(manifest.model_dump(), words.files())
    checkpoint.files[LABELS] = vocabulary.model_dump_json().encode()
    checkpoint.add_encoders(siglip)
    shown = sorted(reader.examples[:200], key=lambda example: len(example.pairs))[::-40]
    samples = [trainer.samples(example, reader, every_pair) for example in shown]
    checkpoint.add(PAIRS, every_pair, [own for own, _ in samples])
    checkpoint.add(HEAD, head, [own for _, own in samples])
    if recipe.attributes:
        states = [
            read_source(source, root, recipe.split).train for source in recipe.attributes.data
        ]
        add_attributes(checkpoint, recipe.attributes, states, vocabulary, images, regions)
    images.batcher.close()
    return checkpoint


def _without(scenes: list[LabelledScene], verbs: Collection[str]) -> list[LabelledScene]:
    def is_held_out(predicate: str) -> bool:
        return parse_predicate(predicate)[0].split()[0] in verbs

    return [
        scene
        for scene in scenes
        if not any(is_held_out(row.predicate) for row in scene.relationships)
    ]


def _phrases(scenes: list[LabelledScene], settings: AnyWords) -> list[Phrase]:
    labels = [item.label for scene in scenes for item in scene.objects]
    if settings.common_words:
        labels += [name for line in listed("synonyms.txt") for name in line.split(", ")]
    rows = [row for scene in scenes for row in scene.relationships + scene.false_relationships]
    return [
        *map(label_phrase, labels),
        *(predicate_phrase(row.predicate) for row in rows),
        *_everyday(settings),
    ]


def _everyday(settings: AnyWords) -> list[Phrase]:
    phrases = [*map(predicate_phrase, listed("predicates.txt"))]
    return phrases if settings.common_words else phrases[::8]


class _Trainer:
    def __init__(
        self,
        recipe: Recipe,
        words: WordTable,
        predicates: list[str],
        pairs: WordPairs,
        pixels: PairPixels,
    ) -> None:
        assert recipe.any_words is not None
        self._words, self._pairs, self._pixels = words, pairs, pixels
        self._vectors = torch.tensor(words.vectors).float()
        self._predicates = predicates
        self._phrases = [*map(predicate_phrase, predicates)]
        self._trained = torch.tensor(words.of(self._phrases))
        self._is_verb = torch.tensor([kind == "verb" for kind, _ in self._phrases])
        everyday = _everyday(recipe.any_words)
        places, verbs = (
            torch.tensor(words.of(p for p in everyday if p[0] == kind))
            for kind in ("place", "verb")
        )
        self._kind_means = torch.stack([places.mean(0), verbs.mean(0)])
        labels = torch.tensor(words.of(phrase for phrase in words.rows if phrase[0] == "label"))
        truth = read_truth(pairs, recipe.data, self._is_verb)
        is_related = truth[2][pixels.rows] > 0
        sample = pixels.regions[is_related][:: max(1, int(is_related.sum()) // 10_000)].float()
        self._zero_shot = ZeroShot(
            sample,
            Whitening(labels, LABEL_CHANNELS, 0.5),
            verbs,
            self._vectors[pairs.words.unique()],
        )
        components, self._gist, self._cues = read_pixels(
            self._zero_shot, self._vectors[pairs.words[pixels.rows]], pixels
        )
        matches = ZeroShot.match(self._gist, self._trained) * self._is_verb
        self._standardise = Standardise(GEOMETRY)
        self._standardise.fit(pairs.geometry[:, 0])
        pixel_rows = torch.full_like(pairs.source, -1)
        pixel_rows[pixels.rows] = torch.arange(len(pixels.rows))
        self.lessons = Lessons(
            pairs,
            recipe.data,
            self._standardise(pairs.geometry),
            self._zero_shot.labels(self._vectors),
            Pixels(components, pixels.cells, pixels.boxes.flatten(1), matches),
            pixel_rows,
            *truth,
            mirror=torch.tensor([_in_a_mirror(name, predicates) for name in predicates]),
        )

    def train(
        self, settings: AnyWords, reader: PixelReader, labels: int
    ) -> tuple[EveryPair, OpenHead, dict[str, Any]]:
        lessons, rows = self.lessons, torch.arange(len(self._pairs.source))
        ceiling = train_ceiling(lessons, rows)

        def ceiling_of(batch: Tensor) -> Tensor:
            geometry, both = lessons.inputs(batch)
            return torch.as_tensor(ceiling(geometry, *both.unbind(1))) + HEADROOM

        ceilings, folds = in_batches(ceiling_of, rows, 4096), self._pairs.fold
        members = [
            train_member(lessons, ceilings, rows[folds != number % FOLDS], settings)
            for number in range(settings.members)
        ]
        is_complete = torch.tensor([source.complete for source in lessons.sources])
        is_sure = lessons.true[is_complete[self._pairs.source]].any(0) | ~is_complete.any()
        ensemble = Ensemble(members, torch.where(is_sure, 1.0, WEAK_PIXEL_SHARE)).eval()

        shown = [
            p.select(lessons.related[p.rows] > 0) for p in (self._pixels, reader.swapped_pixels())
        ]
        presence = train_presence(self._zero_shot, self._vectors, self._pairs, *shown)
        trial = self._try_pixels(ensemble, ceilings, presence)
        ensemble.pixel_shares *= trial.share
        held = self._held_out(ensemble, ceilings, presence)
        rates = held.logits[lessons.related[held.rows] > 0].sigmoid().mean(0)
        any_phrase = AnyPhrase(self._trained, self._is_verb.float(), rates, self._kind_means)
        verbs = torch.tensor([kind == "verb" for kind, _ in self._words.rows]).float()
        chosen = {
            "figures": trial.figures,
            "other_threshold": fit_any_phrase(any_phrase, lessons, held, self._vectors, verbs),
            "thresholds": choose_thresholds(lessons, held, self._predicates),
        }
        trust = trust_table(lessons, self._is_verb, labels)
        head = OpenHead(reader.projection, self._zero_shot, ensemble, presence, any_phrase, trust)
        # Weights that fit float16 are stored as that, which halves the bundle.
        for net in (ensemble, self._zero_shot):
            net.half().float()
        return EveryPair(self._standardise, self._zero_shot.labels, ceiling), head, chosen

    def _try_pixels(self, ensemble: Ensemble, ceilings: Tensor, presence: Presence) -> Trial:
        blind = Ensemble(cast(list[Member], [*ensemble.members]), 0 * ensemble.pixel_shares)
        seeing, without = (self._held_out(net, ceilings, presence) for net in (ensemble, blind))
        lessons = self.lessons
        used = lessons.true[seeing.rows].any(1)
        if not used.any():
            raise FileError("[any_words] has too few scenes with a photo to validate on. Add more.")
        true, known = lessons.true[seeing.rows[used]], lessons.known[seeing.rows[used]]
        trial = try_pixels(
            without.logits[used],
            (seeing.logits - without.logits)[used],
            true,
            known == 1,
            lambda logits: cross_entropy(logits, true.float(), known, reduction="sum"),
        )
        if not trial.share:
            log.warning(
                "Pixels lost to boxes and labels on validation, so the trained nets score "
                "predicates without them. More photos may change that."
            )
        return trial

    @torch.no_grad()
    def _held_out(self, ensemble: Ensemble, ceilings: Tensor, presence: Presence) -> HeldOut:
        """Each member's scores for the fold that it never saw."""
        lessons, parts = self.lessons, []
        for fold, member in enumerate(ensemble.members[:FOLDS]):
            alone = Ensemble([cast(Member, member)], ensemble.pixel_shares)
            for rows in self._pixels.rows[self._pairs.fold[self._pixels.rows] == fold].split(1024):
                logits, fall, _ = alone(*lessons.inputs(rows), lessons.pixels_of(rows))
                own = lessons.pixel_rows[rows]
                labels, components = lessons.inputs(rows)[1], lessons.pixels.regions[own]
                present = presence_factor(presence(self._cues[own], labels, components))
                parts.append(
                    (rows, logits, (ceilings[rows] - fall).sigmoid() * present, self._gist[own])
                )
        return HeldOut(*map(torch.cat, zip(*parts, strict=True)))

    def samples(
        self, example: Example, reader: PixelReader, every_pair: EveryPair
    ) -> tuple[Inputs, Inputs]:
        """Real inputs for the two graphs. The question has trained predicates, and one unseen."""
        scene, asked = example.scene, self._phrases[:3]
        words = self._words.of(label_phrase(name or "") for name in scene.names)
        own = {name: scene.graph_inputs()[name] for name in ("xyxy", "groups", "aspect")}
        whole = as_inputs(own | {"words": words})
        with torch.no_grad():
            features = every_pair(*whole.values())[0][*example.pairs.T]
        of_pairs = {
            "features": features,
            "words": words[example.pairs],
            "labels": scene.labels[example.pairs],
        }
        question = asked_inputs(asked, self._words.of(asked), np.arange(len(asked)) - 1)
        return whole, as_inputs(reader.read(example) | of_pairs | question)


def _in_a_mirror(name: str, predicates: list[str]) -> int:
    swapped = " ".join({"left": "right", "right": "left"}.get(word, word) for word in name.split())
    return predicates.index(swapped if swapped in predicates else name)

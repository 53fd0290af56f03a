"""One bundle, loaded: its scorer, and the steps that read its feature maps."""

from dataclasses import replace

from relatum.attributes import Describer
from relatum.budget import Budget
from relatum.bundle.bundle import Bundle
from relatum.bundle.manifest import BACKBONE
from relatum.cameras.refiner import Refiner
from relatum.cameras.store import Store
from relatum.contract import Found, ModelInfo, Request
from relatum.contract.limits import Limits
from relatum.encoders.image import FeatureMaps, ImageEncoder
from relatum.encoders.shared import Encoders
from relatum.errors import InvalidRequest
from relatum.question import Question, QuestionReader
from relatum.ranking import Ranked, rank
from relatum.restatements import Restatements
from relatum.scene.photo import Photo
from relatum.scene.scene import Scene
from relatum.scorers import open_scorer
from relatum.search import Search


class Model:
    def __init__(
        self, bundle: Bundle, encoders: Encoders, store: Store | None, limits: Limits
    ) -> None:
        self.manifest = manifest = bundle.manifest
        self.vocabulary = bundle.vocabulary()
        self._questions = QuestionReader(manifest, self.vocabulary.any_words)
        self.scorer = open_scorer(bundle, encoders, limits)
        self.describer = Describer(bundle, encoders)
        self.refiner = Refiner(bundle, encoders, store)
        reads_pixels = self.scorer.needs_image or manifest.attributes or manifest.memory
        self.encoder = encoders.get(ImageEncoder, bundle, BACKBONE) if reads_pixels else None
        self.info = ModelInfo(
            name=manifest.name,
            description=manifest.description,
            predicates=manifest.predicates,
            attributes=manifest.attributes,
            needs_image=self.scorer.needs_image,
            has_attention=self.scorer.has_attention,
            has_memory=manifest.memory is not None,
            device=encoders.runtime.device if self.encoder else "cpu",
            precision=self.encoder.precision if self.encoder else "fp32",
            checksum=bundle.checksum,
            thresholds={
                name: manifest.thresholds.get(name, manifest.other_threshold)
                for name in manifest.predicates + manifest.more_predicates
            },
            other_threshold=manifest.other_threshold,
        )

    def question(self, request: Request, photo: Photo | None) -> Question:
        """Read what is asked, and refuse before any work what this model cannot answer."""
        name, question = repr(self.manifest.name), self._questions.read(request)
        if request.attention and not self.scorer.has_attention:
            message = f"The model {name} has no attention maps. Use 'cat-open' or 'cat'."
            raise InvalidRequest("attention", message)
        self.refiner.check(request, photo)
        self.describer.check(request, photo)
        if photo is None and self.scorer.needs_image:
            message = f"The model {name} needs a photo. Send one, or set model to 'spatial'."
            raise InvalidRequest("image", message)
        return question

    def feature_maps(self, scene: Scene, budget: Budget) -> FeatureMaps | None:
        """Nothing is decoded or computed until a step asks for it."""
        if self.encoder is None or scene.photo is None:
            return None
        return FeatureMaps(scene.photo, self.encoder, budget, self.scorer.finest_window(scene))

    def rank(
        self, scene: Scene, maps: FeatureMaps | None, question: Question, budget: Budget
    ) -> tuple[list[Ranked], list[Found] | None]:
        """The best triplets, and with `find` what each pattern found."""
        count, ranked = len(scene.xyxy), []
        with budget.stage("rank"):
            search = Search(scene, question) if question.patterns else None
            restatements = Restatements.of(scene, question.meanings) if question.meanings else None
            allowed, things = search.fitting_pairs() if search else None, None
            if restatements:
                things = restatements.things
                apart = things[:, None] != things
                allowed = apart if allowed is None else allowed & apart
            scene = replace(scene, allowed=allowed, things=things)
            if len(scene.candidate_pairs):
                candidates = self.scorer.candidates(scene, maps, question, budget)
                candidates = search.matches(candidates) if search else candidates
                ranked = rank(candidates, question, restatements)
        if maps and self.scorer.needs_image:
            pairs = count * (count - 1) if scene.pairs is None else len(scene.pairs)
            budget.crops_pruned += max(0, pairs - maps.computed)
        return ranked, search.found() if search else None

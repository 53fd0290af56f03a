"""One bundle, loaded: its scorers, and the order in which they run."""

from functools import partial

from relatum.bundle.bundle import Bundle
from relatum.contract import ModelInfo
from relatum.job import Job
from relatum.limits import Limits
from relatum.memory.refiner import Refiner
from relatum.runtime.backbone import Backbone
from relatum.runtime.session import Runtime
from relatum.scene.scene import Scene
from relatum.scoring.attributes import AttributeScorer
from relatum.scoring.links import SETTLED
from relatum.scoring.options import Options
from relatum.scoring.pairs import PairScorer
from relatum.scoring.ranking import Ranked, best_triplets, shortlist
from relatum.scoring.view import View
from relatum.scoring.visual import VisualScorer
from relatum.storage import digest


class Model:
    def __init__(
        self, bundle: Bundle, runtime: Runtime, backbone: Backbone | None, limits: Limits
    ) -> None:
        self.manifest = manifest = bundle.manifest
        self.vocabulary = bundle.vocabulary()
        self.backbone = backbone
        self.pairs = PairScorer(bundle, runtime)
        self.visual = VisualScorer(bundle, runtime, limits.max_crops) if manifest.visual else None
        self.attributes = AttributeScorer(bundle, runtime) if manifest.attributes else None
        self.refiner = Refiner(bundle, runtime) if manifest.memory else None
        self.info = ModelInfo(
            name=manifest.name,
            description=manifest.description,
            predicates=manifest.predicates,
            attributes=manifest.attributes,
            needs_image=manifest.visual is not None,
            has_attention=bool(manifest.visual and manifest.visual.has_attention),
            has_memory=manifest.memory is not None,
            device=runtime.device if backbone else "cpu",
            precision=backbone.precision if backbone else "fp32",
            checksum=digest(sorted((name, file.sha256) for name, file in manifest.files.items())),
        )

    def view(self, scene: Scene, job: Job) -> View | None:
        if self.backbone is None or scene.photo is None:
            return None
        return View(scene, self.backbone, self.visual.spec.window if self.visual else "frame", job)

    def rank(self, scene: Scene, view: View | None, options: Options, job: Job) -> list[Ranked]:
        if len(scene.xyxy) < 2 or (scene.pairs is not None and not len(scene.pairs)):
            return []
        with job.stage("pairs"):
            candidates = self.pairs.candidates(scene)
            logits_of = partial(self.pairs.logits, scene, candidates)
            caps = self.visual.caps if self.visual else SETTLED
            found = shortlist(candidates, logits_of, options, caps)
        if self.visual and view:
            self.visual.settle(found, scene, view, options, job)
            job.crops_pruned += max(0, len(candidates.ends) - job.crops_computed)
        with job.stage("rank"):
            return best_triplets(found, options)

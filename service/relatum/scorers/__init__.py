"""Each kind of model is one module here, with a class named `Scorer` that fills this protocol."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Protocol

from pydantic import ValidationError

from relatum.arrays import Floats
from relatum.budget import Budget
from relatum.bundle.bundle import Bundle
from relatum.contract.limits import Limits
from relatum.encoders.image import FeatureMaps
from relatum.encoders.shared import Encoders
from relatum.errors import BundleError
from relatum.question import Question
from relatum.ranking import Candidates
from relatum.scene.scene import Scene


class Scorer(Protocol):
    """Any number of threads may call it."""

    needs_image: bool
    has_attention: bool

    def __init__(self, bundle: Bundle, encoders: Encoders, limits: Limits) -> None: ...

    def finest_window(self, scene: Scene) -> Floats:
        """The width and height, as fractions, that the photo is first decoded to show in full."""

    def candidates(
        self, scene: Scene, maps: FeatureMaps | None, question: Question, budget: Budget
    ) -> Candidates:
        """The pairs of a scene that has any, with a bound for each and a way to score them."""


def open_scorer(bundle: Bundle, encoders: Encoders, limits: Limits) -> Scorer:
    kind = bundle.manifest.scorer.kind
    if kind not in {module.name for module in iter_modules(__path__)}:
        raise BundleError(f"The bundle {bundle.folder} needs the scorer {kind!r}. Upgrade Relatum.")
    try:
        scorer: Scorer = import_module(f"{__name__}.{kind}").Scorer(bundle, encoders, limits)
    except (ValidationError, KeyError) as error:
        raise bundle.damaged(f"its manifest doesn't suit the scorer {kind!r} ({error})") from None
    return scorer

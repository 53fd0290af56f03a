"""A recipe: the TOML file that says what to train. docs/recipes.md lists every setting."""

import tomllib
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from relatum.bundle.manifest import Link
from relatum.contract import parse
from relatum.detector import SIZE
from relatum.errors import FileError, InvalidRequest, suggest
from relatum.files.text import open_text
from relatum.scorers.crops import Window

SHIPPED = Path(__file__).parent / "recipes"
if not SHIPPED.exists():  # In a checkout they lie beside the package; in a wheel, inside it.
    SHIPPED = Path(__file__).parent.parent / "recipes"

_OF_PUBLIC_DATA = [
    ("labels", "vectors"),
    ("pairs", "mirror"),
    ("visual", "source_caps"),
    *(("attributes", key) for key in ("data", "least_lift", "least_gain")),
]
"""Settings of shipped recipes that name their data sets' files, predicates or attributes."""

SplitName = Literal["test", "validation"]
Positive = Annotated[int, Field(gt=0)]
Share = Annotated[float, Field(ge=0, lt=1)]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class DataSet(Section):
    """Paths are relative to the data folder."""

    name: str
    train: str
    """A scene file, or the folder of a published data set."""
    more_train: list[str] = []
    """More scene files, labelled in the same way."""
    test: str | None = None


class Source(DataSet):
    format: Literal["scenes", "vrd", "open-images"] = "scenes"
    more_photos: str | None = None
    """For `vrd`: a folder whose `train.json` and `test.json` map file names to more photos."""
    complete: bool = False
    """Whether every relationship is listed for each subject that has an `attributes` list."""
    rename: dict[str, str] = {}
    """Respells predicates."""
    adds_predicates: bool = True
    """If false, it teaches only the predicates that earlier sources have."""
    own_habits: bool = True
    """Whether it may disagree with earlier sources without changing what is served."""
    weight: float = Field(default=1.0, gt=0)
    """Its weight in the geometry-and-label model."""
    visual_weight: float = Field(default=1.0, ge=0)
    """Its weight in the visual model."""
    teaches_related: bool = True
    """If false, its unwritten pairs are not taken as unrelated."""
    distractors: int = Field(default=0, ge=0)
    """For a source that lists only the objects in use: unrelated pairs to add for each related."""
    respell: dict[str, str] = {}
    """Other names for its labels. The evaluator measures what using them costs."""


class Labels(Section):
    vectors: str | None = None
    """A word2vec-format file. Without one, `encoder` writes the vectors."""
    encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    everyday: bool = True
    """Read everyday names as a trained label: their synonym, their kind, or a very near word."""
    merge_synonyms: bool = False
    """Train later sources' labels under the first source's name for the same thing."""


class Schedule(Section):
    epochs: Positive = 20
    batch_size: Positive = 256
    learning_rate: float = Field(default=1e-3, gt=0)
    weight_decay: float = Field(default=0.0, ge=0)
    least_steps: int = 300
    """A small data set gets more epochs, until it has had this many updates."""
    most_steps: Positive | None = None


class Pairs(Schedule):
    """P(predicate | boxes, labels)."""

    model: Literal["mlp", "linear", "none", "frequency", "trees", "rates"] = "mlp"
    classes: Literal["context", "predicate", "triplet"] = "context"
    """For `linear`: what each classifier belongs to."""
    link: Link = "sigmoid"
    context: Positive = 20
    width: Positive = 256
    layers: Positive = 1
    dropout: Share = 0.2
    label_dropout: Share = 0.05
    contrast: float = Field(default=0.0, ge=0)
    """Weight of an added softmax loss on the first source, which helps rare predicates."""
    backwards: float = Field(default=0.0, ge=0)
    """Weight of a side task on reversed pairs, which helps with unseen label pairs."""
    jitter: Share = 0.05
    mirror: dict[str, str] | None = None
    """Also train on mirrored boxes. The table pairs up predicates that a mirror swaps."""
    folds: int = Field(default=5, ge=2)
    """One fold is for validation."""
    distil: bool = False
    """Train a net for each fold, and distil them all into the one that is served."""
    shrinkage: Share = 0.0
    """The share of the logits that comes from the boxes alone, which helps with unseen triplets."""
    calibrate: bool = True
    confidence_power: float = Field(default=1.0, gt=0)
    specificity_scale: float = Field(default=1.0, ge=0)
    language_prior: str | None = None
    """`fitted`, or the path of Lu's `Wb.mat`."""


class Related(Schedule):
    """P(related | boxes, labels)."""

    enabled: bool = True
    epochs: Positive = 8
    batch_size: Positive = 1024
    learning_rate: float = Field(default=5e-3, gt=0)
    weight_decay: float = Field(default=0.05, ge=0)
    width: Positive = 64
    label_dropout: Share = 0.03


class Visual(Schedule):
    """What pixels add to the logits."""

    window: Window = "union"
    pooling: Literal["mean", "at", "cat"] = "cat"
    classes: Literal["context", "predicate", "triplet"] = "context"
    context: Positive = 20
    grid: Positive = 14
    channels: Positive | None = None
    """Project the map onto this many principal components first."""
    whitening: float = Field(default=1.0, ge=0, le=1)
    marks: bool = False
    """Tell the head where the subject and the object are."""
    cap: float | None = Field(default=None, gt=0)
    """The most that pixels can move a logit. A lower cap prunes more crops."""
    source_caps: dict[str, Annotated[float, Field(gt=0)]] = {}
    """Another cap for the predicates of a source, by its name."""
    dropout: Share = 0.0
    penalty: float = Field(default=0.0, ge=0)
    """Weight in the loss of the squared change to the logits, as a share of the cap."""
    epochs: Positive = 8
    batch_size: Positive = 64
    validated: bool = True
    """Serve the head only as far as it beats boxes and labels on folds that it never saw."""
    fine_tune: bool = False
    backbone_learning_rate: float = Field(default=1e-4, gt=0)


class AnyWords(Schedule):
    """CAT on SigLIP, with labels and predicates as text. It takes the place of `[pairs]`."""

    width: Positive = 256
    members: Positive = 1
    """Nets that are trained, and whose logits are averaged."""
    dropout: Share = 0.3
    epochs: Positive = 8
    batch_size: Positive = 256
    learning_rate: float = Field(default=2e-3, gt=0)
    weight_decay: float = Field(default=0.1, ge=0)
    least_examples: Positive = 20
    """A phrase of a source that adds no predicates is trained by name from this many examples."""
    common_words: bool = True
    """Store vectors for everyday labels and verbs, beside those of the training data."""


class AttributeSource(DataSet):
    ignore: list[str] = []
    """Attributes of the data that are not learnt."""
    applies_to: list[str] = []
    """Labels that its attributes are offered for; every label if empty."""
    never_for: list[str] = []
    only_for: dict[str, list[str]] = {}
    """For some attributes, a list that takes the place of the two above."""


class Attributes(Schedule):
    """Context-LGM."""

    data: list[AttributeSource] = Field(min_length=1)
    variant: Literal["object", "pooled", "transformer", "generative"] = "generative"
    channels: Positive = 128
    whitening: float = Field(default=1.0, ge=0, le=1)
    dropout: Share = 0.3
    batch_size: Positive = 64
    neighbour_learning_rate: float = Field(default=0.05, ge=0)
    """For the term from touching objects' labels. At 0 it is off, as in the paper."""
    least_lift: float = 1.4
    """An attribute is offered only if its validation AP is this many times chance..."""
    least_gain: float = 0.05
    """...or halfway from chance to perfect, and in either case this much above chance."""


class Memory(Schedule):
    """Context R-CNN."""

    annotations: str
    """A COCO Camera Traps file. Its photos' paths are relative to it."""
    test: str | None = None
    """Another such file, of other cameras, to measure on in the place of folds."""
    boxes: Literal["detector", "annotations"] = "detector"
    """With `annotations`, the true boxes are given unnamed, and only their labels are learnt."""
    base: str = "cat-open"
    """The bundle to add memory to: a shipped model's name, or a folder."""
    folds: int = Field(default=3, ge=2)
    class_agnostic: bool = False
    detector_size: Positive = SIZE
    seconds_per_frame: float = Field(default=0.04, gt=0)
    """For photos that have frame numbers and no times."""
    dropout: Share = 0.5
    epochs: Positive = 6
    batch_size: Positive = 4
    learning_rate: float = Field(default=5e-3, gt=0)
    weight_decay: float = Field(default=1.0, ge=0)
    least_steps: int = 100
    repeats: Positive = 1
    """Cross-validate with this many seeds."""


class Recipe(Section):
    name: str = Field(pattern=r"^[\w.+-]+$")
    description: str = ""
    seed: int = 0
    backbone: str = "vgg16.tv_in1k"
    split: SplitName = "test"
    """With `validation`, a fifth of each training set is left out, and stands in for its test."""
    data: list[Source] = []
    benchmarks: list[Source] = []
    """Data sets that are measured, and never trained on."""
    labels: Labels = Labels()
    pairs: Pairs = Pairs()
    related: Related = Related()
    visual: Visual | None = None
    any_words: AnyWords | None = None
    attributes: Attributes | None = None
    memory: Memory | None = None

    @model_validator(mode="after")
    def _parts_fit_together(self) -> Self:
        if not self.data and not self.memory:
            raise ValueError("name at least one data set in a [[data]] table")
        if self.pairs.model in ("trees", "rates") and (self.visual or self.pairs.link != "sigmoid"):
            raise ValueError(f"pairs.model {self.pairs.model!r} takes a sigmoid and no [visual]")
        if self.visual and self.visual.fine_tune and self.attributes:
            raise ValueError("[attributes] needs a frozen backbone, so turn visual.fine_tune off")
        if self.visual and self.visual.classes == "triplet" and self.visual.pooling == "cat":
            raise ValueError("visual.classes 'triplet' needs visual.pooling 'mean' or 'at'")
        return self


def read_recipe(name: str | Path) -> Recipe:
    """Read a recipe file, or the shipped recipe of that name."""
    path = _locate(str(name), Path())
    try:
        return parse(Recipe, _settings(path))
    except InvalidRequest as error:
        raise FileError(f"{path}: {error}") from None


def _locate(name: str, folder: Path) -> Path:
    shipped = {path.stem: path for path in SHIPPED.rglob("*.toml")}
    if (folder / name).is_file():
        return (folder / name).resolve()
    if name in shipped:
        return shipped[name].resolve()
    raise FileError(f"{name} is neither a file nor a shipped recipe. {suggest(name, shipped)}")


def _settings(path: Path) -> dict[str, Any]:
    """A user's own files, over the shipped ones that they extend."""
    files = _lineage(path, ())
    shipped, own = (
        reduce(
            _merged, (part for is_shipped, part in files if is_shipped == side), dict[str, Any]()
        )
        for side in (True, False)
    )
    if isinstance(sources := own.get("data"), list) and not any(
        isinstance(source, dict) and source.get("train") == public["train"]
        for source in sources
        for public in shipped.get("data", ())
    ):
        _leave_public_data(shipped, own)
    return _merged(shipped, own)


def _leave_public_data(shipped: dict[str, Any], own: dict[str, Any]) -> None:
    """For a recipe with none of its parent's data sets, drop what only makes sense with them."""
    shipped.pop("benchmarks", None)
    for table, key in _OF_PUBLIC_DATA:
        shipped.get(table, {}).pop(key, None)
    if "attributes" not in own:
        shipped.pop("attributes", None)
    if shipped.get("pairs", {}).get("language_prior"):
        shipped["pairs"]["language_prior"] = "fitted"


def _lineage(path: Path, children: tuple[Path, ...]) -> list[tuple[bool, dict[str, Any]]]:
    """Whether each file is a shipped one, and its settings. The oldest comes first."""
    if path in children:
        raise FileError(f"{path} extends itself.")
    try:
        with open_text(path) as file:
            own = tomllib.loads(file.read())
    except tomllib.TOMLDecodeError as error:
        raise FileError(f"{path}: {error}") from None
    parents = []
    if "extends" in own:
        parents = _lineage(_locate(str(own.pop("extends")), path.parent), (*children, path))
    return [*parents, (path.is_relative_to(SHIPPED.resolve()), own)]


def _merged(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """Tables merge; lists and values replace."""
    tables = {key for key in own if isinstance(own[key], dict) and isinstance(base.get(key), dict)}
    return base | own | {key: _merged(base[key], own[key]) for key in tables}

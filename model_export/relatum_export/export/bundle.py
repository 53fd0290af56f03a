"""From a checkpoint to a bundle."""

from pathlib import Path

from relatum.attributes import ATTRIBUTES
from relatum.bundle.bundle import Bundle
from relatum.bundle.manifest import BACKBONE, Manifest
from relatum.cameras.refiner import MEMORY, POOLING
from relatum.scorers.any_words import HEAD
from relatum.scorers.boxes import PAIRS, PREDICATES
from relatum.scorers.crops import VISUAL
from relatum_export.export.backbone import export_backbone
from relatum_export.export.folder import write_bundle
from relatum_export.export.graphs import export_graph
from relatum_export.networks.context import LabelContext
from relatum_export.networks.trunk import Trunk
from relatum_export.progress import progress
from relatum_export.training.checkpoint import Checkpoint
from relatum_export.training.relations import TRUNK

_OBJECTS = dict.fromkeys(["xyxy", "labels", "groups", "words"], "objects")
_PAIRS = {"subject": "pairs", "object": "pairs"}
SIGNATURES = {
    PAIRS: (["features", "related"], _OBJECTS),
    PREDICATES: (["logits"], _PAIRS | {"features": "pairs"}),
    VISUAL: (
        ["change", "attention"],
        _PAIRS | {"maps": "windows", "map_rows": "pairs", "boxes": "pairs"},
    ),
    HEAD: (
        ["logits", "related", "present", "attention"],
        dict.fromkeys(["map_rows", "boxes", "regions", "features", "words", "labels"], "pairs")
        | dict.fromkeys(["phrases", "columns", "verbs"], "predicates")
        | {"maps": "windows"},
    ),
    ATTRIBUTES: (["logits"], _OBJECTS | {"regions": "objects"}),
    POOLING: (["features"], _OBJECTS | {"regions": "objects"}),
    MEMORY: (
        ["scores", "classes", "short_shares", "long_shares"],
        {"boxes": "objects", "labels": "objects", "short": "recent", "long": "remembered"},
    ),
}
"""Each graph's outputs, and the name of the first axis of each input whose length varies."""


def export_bundle(checkpoint: Checkpoint, folder: Path) -> Bundle:
    manifest, files = Manifest.model_validate(checkpoint.manifest), dict(checkpoint.files)
    for name, network in progress(checkpoint.networks.items(), "Exporting", "graph"):
        contexts = [part for part in network.modules() if isinstance(part, LabelContext)]
        files[name] = export_graph(
            network,
            checkpoint.samples[name],
            *SIGNATURES[name],
            prepare=[context.precompute for context in contexts],
        )
    if checkpoint.trunk:
        trunk = Trunk(name := manifest.encoders[BACKBONE].name)
        trunk.load_state_dict(checkpoint.trunk)
        crops = checkpoint.samples[TRUNK][0]["crops"].numpy()
        spec, graphs = export_backbone(trunk, name, crops, frozen=False)
        manifest = manifest.model_copy(update={"encoders": {BACKBONE: spec}, "files": {}})
        files |= graphs
    return write_bundle(folder, manifest, files)

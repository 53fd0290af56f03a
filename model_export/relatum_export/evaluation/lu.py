"""Reads the files that Lu et al. released with VRD: detections, truth and their own results."""

from pathlib import Path
from typing import Any

from scipy.io import loadmat

from relatum_export.data.scenes import LabelledObject
from relatum_export.data.vrd import from_inclusive, read_names
from relatum_export.metrics.matching import Row
from relatum_export.metrics.measures import Scenes, hits


def read_detections(vrd: Path) -> dict[str, list[LabelledObject]]:
    """Each test photo's R-CNN detections by its id; empty if the `lu` folder isn't there."""
    if not (vrd / "lu").exists():
        return {}
    labels, _ = read_names(vrd)
    (paths,) = _columns(vrd / "lu/imagePath.mat", "imagePath")
    names = ("detection_labels", "detection_bboxes", "detection_confs")
    return {
        Path(path[0]).stem: [
            LabelledObject(label=labels[label - 1], box=from_inclusive(*box), score=float(score))
            for label, box, score in zip(classes.flat, boxes, scores.flat, strict=False)
        ]
        for path, classes, boxes, scores in zip(
            paths, *_columns(vrd / "lu/objectDetRCNN.mat", *names), strict=True
        )
    }


def published_hits(vrd: Path) -> dict[str, int]:
    """Our count of the hits in Lu's own result files, which checks the evaluator."""
    truth = _rows(*_columns(vrd / "lu/gt.mat", "gt_tuple_label", "gt_sub_bboxes", "gt_obj_bboxes"))
    names = ("rlp_labels_ours", "sub_bboxes_ours", "obj_bboxes_ours", "rlp_confs_ours")
    predicate, relationship = (
        _rows(*_columns(vrd / f"lu/{task}_det_result.mat", *names))
        for task in ("predicate", "relationship")
    )
    return {
        "rows": sum(map(len, truth)),
        "predicate_50": hits(predicate, truth, 50).total(),
        "relationship_50": hits(relationship, truth, 50).total(),
        "relationship_100": hits(relationship, truth, 100).total(),
    }


def _columns(path: Path, *names: str) -> list[Any]:
    matrices = loadmat(path)
    return [matrices[name][0] for name in names]


def _rows(*columns: Any) -> Scenes:
    def row(labels: Any, subject: Any, object_: Any, score: Any = (1.0,)) -> Row:
        first, predicate, second = map(str, map(int, labels))
        boxes = from_inclusive(*subject), from_inclusive(*object_)
        return Row((first, predicate, second), boxes, float(score[0]))

    scenes = (
        [row(*cells) for cells in zip(*scene, strict=False)] for scene in zip(*columns, strict=True)
    )
    return [sorted(rows, key=lambda item: -item.score) for rows in scenes]

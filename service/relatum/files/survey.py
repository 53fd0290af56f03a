"""Says what was found in a data set, before any work is done on it."""

from collections import Counter
from dataclasses import dataclass

from relatum.files.folders import exists
from relatum.files.sources import DataSet
from relatum.files.text import printable

MOST_SHOWN = 5


@dataclass(frozen=True)
class Survey:
    scenes: int
    faults: int
    """Scenes that will fail, because their labels or their photo can't be read."""
    text: str


def survey(data: DataSet) -> Survey:
    counts, labels, left_out = Counter[str](), Counter[str](), Counter[str]()
    first_fault = ""
    for scene in data.scenes():
        fault = scene.fault
        if scene.photo and not exists(scene.photo):
            fault = fault or f"there is no photo {scene.photo}"
        elif scene.photo or "image" in scene.fields:
            counts["photos"] += 1
        counts["scenes"] += 1
        counts["labelled"] += bool(scene.fields.get("objects"))
        counts["faults"] += bool(fault)
        if fault and not first_fault:
            first_fault = f"{scene.where}: {fault}"
        labels.update(scene.labels())
        left_out.update(notice.code for notice in scene.warnings)
    findings = {topic: list(found) for topic, found in data.reading.findings.items()}
    reasons = {"crowd": "crowd regions", "no_box": "annotations with no box"}
    rows = {
        "Format": "; ".join(sorted(findings.get("Format", []), key=lambda text: text[0].islower())),
        "Scenes": "{scenes:,}: {photos:,} with a photo, {labelled:,} with labels".format_map(
            counts
        ),
        "Class names": _some(findings.get("Class names", [])),
        "Labels": _some([f"{label:.40} {count:,}" for label, count in labels.most_common()]),
        "Left out": _some([f"{reasons[code]}: {count:,}" for code, count in left_out.items()]),
        "Not read": _some(findings.get("Not read", [])),
        "Faults": first_fault and f"{counts['faults']:,}, such as {first_fault}",
    }
    text = "\n".join(printable(f"{topic:13}{found}") for topic, found in rows.items() if found)
    return Survey(counts["scenes"], counts["faults"], text)


def _some(items: list[str]) -> str:
    more = len(items) - MOST_SHOWN
    return ", ".join(items[:MOST_SHOWN]) + (f", and {more:,} more" if more > 0 else "")

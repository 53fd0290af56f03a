"""Decides which of an earlier run's answers still stand, and refuses to mix two runs."""

import json
import logging
import os
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from relatum.contract.problem import Catalogue
from relatum.errors import FileError
from relatum.files.folders import exists
from relatum.files.hints import BoxFrame
from relatum.files.ledger import Answered, Fingerprint, Ledger
from relatum.files.scenes import SceneEntry
from relatum.files.sources import DataSet
from relatum.storage import digest

log = logging.getLogger(__name__)


def resume(
    ledger: Ledger,
    data: DataSet,
    options: dict[str, Any],
    box_frame: BoxFrame | None,
    catalogue: Catalogue,
) -> Iterator[SceneEntry]:
    """Make the ledger ready, and give the scenes that are still to be sent."""
    noted = options | ({"box_frame": box_frame} if box_frame else {})
    _check_options(ledger, noted)
    default = options.get("model") or _default_model(ledger, data, catalogue)

    def completed(scene: SceneEntry) -> SceneEntry:
        model = scene.fields.get("model") or default
        return replace(scene, fields=options | scene.fields | {"model": model})

    is_version_1 = ledger.header.get("format_version") == 1
    refusal, is_same_bundle = None, False
    for own in map(SceneEntry.without_truth, data.scenes()):
        scene, is_done = completed(own), False
        now = _fingerprint(scene, data, catalogue)
        if before := ledger.answered(scene.id):
            request = now.request
            if is_version_1 and before.model == scene.fields["model"]:  # It noted no default.
                request = _digest(scene, ledger.header["options"] | own.fields, catalogue)
            if request == before.scene.request:
                is_done, is_same_bundle = _is_same_photo(ledger, scene, before.scene, now), True
                now = now._replace(photo=now.photo or before.scene.photo)
            else:
                refusal = refusal or _refusal(ledger, scene, before, catalogue)
        ledger.expect(scene.id, scene.where, now, is_done)
    # Version 1 misread some labels, such as crowds. Where its other scenes show the bundle to be
    # the same, those are just sent again.
    if refusal and not (is_version_1 and is_same_bundle and not data.is_requests):
        raise refusal
    ledger.begin(noted)
    return (completed(s.without_truth()) for s in data.scenes() if not ledger.is_done(s.id))


def _check_options(ledger: Ledger, options: dict[str, Any]) -> None:
    """A rerun may name what the first run left open."""
    before = ledger.header.get("options", options)
    added = {name: options[name] for name in ("model", "box_frame") if name in options}
    if added | before != options:
        reason = f"it was made with other options, {json.dumps(before)}"
        raise ledger.refusal(reason, "run with those")


def _default_model(ledger: Ledger, data: DataSet, catalogue: Catalogue) -> str:
    """A run keeps the default that it began with, though the server's may have changed."""
    for scene in data.scenes() if ledger.header else ():
        if not scene.fields.get("model") and (before := ledger.answered(scene.id)):
            if before.model != catalogue.default:
                log.info("This run began with the model %r, and keeps to it.", before.model)
            return before.model
    return catalogue.default


def _fingerprint(scene: SceneEntry, data: DataSet, catalogue: Catalogue) -> Fingerprint:
    request = _digest(scene, scene.fields, catalogue)
    if scene.photo is None:
        return Fingerprint(request, None, None)
    path = ascii(os.path.relpath(scene.photo, data.reading.labels.root))
    status = scene.photo.stat() if exists(scene.photo) else None
    return Fingerprint(request, status and f"{status.st_size} {status.st_mtime_ns}", path)


def _digest(scene: SceneEntry, fields: dict[str, Any], catalogue: Catalogue) -> str:
    checksums = [m.checksum for m in catalogue.models if m.name == scene.fields["model"]]
    return digest(json.dumps(fields, sort_keys=True), scene.photo and scene.photo.name, checksums)


def _is_same_photo(
    ledger: Ledger, scene: SceneEntry, before: Fingerprint, now: Fingerprint
) -> bool:
    """An answer outlives its photo's file, but not a change of it."""
    has_moved = before.path not in (None, now.path)
    if has_moved and now.photo is None:
        reason = f"the photo of {scene.id!r} has changed to {scene.photo}, which is missing"
        raise ledger.refusal(reason, "mend that path")
    return not has_moved and now.photo in (None, before.photo)


def _refusal(
    ledger: Ledger, scene: SceneEntry, before: Answered, catalogue: Catalogue
) -> FileError:
    model = before.model
    if model not in [served.name for served in catalogue.models]:
        reason = f"the model {model!r} made them, and this server doesn't have it"
        return ledger.refusal(
            reason, f"use a server that has it, such as `relatum serve --only {model}`"
        )
    if model != scene.fields["model"]:
        return ledger.refusal(f"the model {model!r} made them", f"pass --model {model}")
    return ledger.refusal(
        f"it was made from other scenes or another bundle of {model!r}: see the id {scene.id!r}",
        "undo the change to that scene, or serve the bundle that began the run, "
        "with `relatum serve --models BUNDLE`",
    )

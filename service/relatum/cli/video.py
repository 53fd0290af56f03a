"""`relatum video`."""

import inspect
import re
import sys
from contextlib import ExitStack, closing
from datetime import datetime
from importlib.util import find_spec
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, BadParameter, Exit, Option

from relatum.cli import requests
from relatum.cli.common import with_options, with_settings
from relatum.cli.needed import only_needed
from relatum.errors import InvalidRequest, SetupError, quote, suggest
from relatum.files.hints import Hints
from relatum.settings import Settings

if TYPE_CHECKING:
    from relatum.contract import ModelInfo
    from relatum.video.clip import Clip
    from relatum.video.run import Summary
    from relatum.video.scoring import Ask
    from relatum.video.tracks import Tracks

_FIELDS = ("model", "find", "predicates", "min_score", "distinct", "detect")
"""Those of a request that mean something for events."""
_OPTIONS = [
    option
    for name, option in inspect.signature(requests.request_fields).parameters.items()
    if name.startswith((*_FIELDS, "options"))
]
_SURE, _FAINT = 0.9, 0.5
"""A detection this sure starts a track, and one this faint still keeps a track going."""
_SURE_FROM_MEMORY = 0.5


def _positive(value: float | None) -> float | None:
    if value is not None and not 0.001 <= value <= 1000:
        raise BadParameter("give a number from 0.001 to 1000")
    return value


def _tracks_option(summary: str, **checks: Any) -> Any:
    return Option(help=summary, rich_help_panel="Reading labels", **checks)


@with_settings("device", "models", "precision", "memory")
@with_options("given", requests.request_fields, _OPTIONS)
def video(
    given: dict[str, Any],
    settings: Settings,
    clip: Annotated[
        Path, Argument(exists=True, help="An MP4, MOV, MKV, WebM or AVI, or a folder of frames.")
    ],
    tracks: Annotated[
        Path | None,
        Option(exists=True, help="A MOT file, or a folder with a YOLO file for each frame."),
    ] = None,
    detector: Annotated[
        bool, Option("--detector", help="Detect and track objects, in place of --tracks.")
    ] = False,
    out: Annotated[
        list[Path] | None,
        Option(dir_okay=False, help="Write a .jsonl, .csv or .mp4, and print none. Repeatable."),
    ] = None,
    fps: Annotated[float, Option(callback=_positive, help="Frames to score a second.")] = 5,
    frame_rate: Annotated[
        float | None,
        Option(callback=_positive, help="Frames a second in a folder; --fps by default."),
    ] = None,
    gap: Annotated[
        float | None,
        Option(
            callback=_positive, show_default="0.75", help="Seconds of a break that ends no event."
        ),
    ] = None,
    url: Annotated[str | None, Option(help="Score on this server.")] = None,
    api_key: Annotated[
        str | None, Option(envvar="RELATUM_API_KEY", help="The server's key.")
    ] = None,
    concurrency: Annotated[
        int | None,
        Option(min=1, max=100, show_default="2; 4 with --url", help="The most frames in flight."),
    ] = None,
    retries: Annotated[int, Option(min=0, help="Of a call, while the server is busy or away.")] = 6,
    camera: Annotated[str | None, Option(help="Use and feed this camera's memory.")] = None,
    start_time: Annotated[
        str | None, Option(help="For --camera: when the clip begins, as 2027-01-05T08:30:00Z.")
    ] = None,
    tracks_size: Annotated[
        str | None, _tracks_option("The frame size of a MOT file, as 1280x720, if not the clip's.")
    ] = None,
    names: requests.NamesOption = None,
    class_ids: requests.ClassIdsOption = None,
    columns: requests.ColumnsOption = None,
) -> None:
    """Find events in a clip: who did what, from when to when."""
    if not find_spec("av"):
        raise SetupError("Video needs PyAV. Install Relatum with the extra [video].")
    from relatum.contract import parse_request
    from relatum.files.results import ending_of
    from relatum.video.clip import open_clip
    from relatum.video.outputs import ENDINGS
    from relatum.video.run import run_clip, stopping_on_signals
    from relatum.video.scoring import Scoring
    from relatum.video.spells import GAP
    from relatum.video.tracker import Tracker
    from relatum.video.tracks import Tracks
    from relatum.video.watcher import Watcher

    request, paths, gap = parse_request(given), out or [], gap or GAP
    if detector == bool(tracks):
        raise BadParameter("give the boxes with either --tracks or --detector")
    if others := sorted(given.keys() - set(_FIELDS)):
        raise BadParameter(f"{others[0]} has no meaning for events", param_hint="--options")
    if start_time and camera is None:
        raise BadParameter("it goes together with --camera", param_hint="--start-time")
    for path in paths:
        ending_of(path, ENDINGS)

    start, source = monotonic(), open_clip(clip, frame_rate, fps)
    with ExitStack() as stack:
        fields, boxes = {"detect": given.get("detect")}, None
        if tracks:
            hints = Hints(names=names, class_ids=class_ids, columns=columns)
            boxes = stack.enter_context(closing(Tracks(tracks, source, hints, _size(tracks_size))))
            tracker = None if boxes.count else Tracker(0, gap, boxes.stride / source.rate)
        else:
            sure = request.detect.min_score if request.detect else None
            if sure is None and camera is None:
                fields["detect"] = given.get("detect", {}) | {"min_score": _FAINT}
            usual = _SURE if camera is None else _SURE_FROM_MEMORY
            tracker = Tracker(usual if sure is None else sure, gap, 1 / min(fps, source.rate))
        for place, path in enumerate(paths):
            used = boxes.reading.used if boxes else ()
            requests.keep_apart(path, clip, tracks, names, *used, *paths[:place])
        _introduce(source, boxes)
        fed = None if camera is None else (camera, _started(source, camera, start_time))

        if url:
            ask, model = _on_server(stack, url, api_key, retries, request.model)
        else:
            ask, model = _in_process(stack, settings, request.model, detector)
        watcher = Watcher(
            model,
            request.find,
            predicates=request.predicates,
            min_score=given.get("min_score"),
            distinct=request.distinct is not False,
            gap=gap,
        )
        scoring = Scoring(
            ask,
            watcher.options | fields,
            fps,
            boxes,
            tracker,
            needs_photo=model.needs_image or detector or fed is not None,
            # A camera's frame must find the ones before it in memory.
            in_flight=1 if fed else concurrency or (4 if url else 2),
            is_remote=bool(url),
            camera=fed,
        )
        with stopping_on_signals() as stop:
            summary = run_clip(source, scoring, watcher, paths, stop)
    raise Exit(_sum_up(summary, source, boxes, stop.signal, monotonic() - start))


def _size(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (sides := re.fullmatch(r"([1-9]\d{0,5})[xX,]([1-9]\d{0,5})", text)):
        raise BadParameter("expected a width and a height, as 1280x720", param_hint="--tracks-size")
    return int(sides[1]), int(sides[2])


def _started(clip: "Clip", camera: str, given: str | None) -> datetime:
    from relatum.contract import parse
    from relatum.contract.camera import Camera

    known, how = (given, "as given") if given else clip.started()
    time = parse(Camera, {"id": camera, "time": known}).time
    _say(f"{'Camera':13}{camera}; the clip begins at {time.isoformat(timespec='seconds')}, {how}")
    return time


def _on_server(
    stack: ExitStack, url: str, api_key: str | None, retries: int, name: str | None
) -> tuple["Ask", "ModelInfo"]:
    from relatum.client import Client
    from relatum.video.scoring import through

    client = stack.enter_context(Client(url, api_key, retries=retries))
    catalogue = client.models()
    return through(client), _named(catalogue.models, name or catalogue.default)


def _in_process(
    stack: ExitStack, settings: Settings, name: str | None, detector: bool
) -> tuple["Ask", "ModelInfo"]:
    if not find_spec("onnxruntime"):
        raise SetupError("To score here, install Relatum with the extra [cpu]. Or pass --url.")
    from relatum.predictor import Predictor

    predictor = stack.enter_context(Predictor(only_needed(settings, name, detector)))
    return predictor.predict, _named(predictor.describe(), name or predictor.default)


def _named(models: list["ModelInfo"], name: str) -> "ModelInfo":
    by_name = {model.name: model for model in models}
    if name not in by_name:
        raise InvalidRequest("model", f"No model is named {quote(name)}. {suggest(name, by_name)}")
    return by_name[name]


def _introduce(clip: "Clip", tracks: "Tracks | None") -> None:
    """Say how the files were read, before any work is done on them."""
    from relatum.files.tables import counted
    from relatum.video.events import clock

    length = f", {clock(clip.duration)} long" if clip.duration else ""
    _say(f"{'Clip':13}{clip.size[0]}x{clip.size[1]}, {clip.rate:.4g} frames a second{length}")
    if tracks:
        found = counted(tracks.count, "track") if tracks.count else "no ids, so they are tracked"
        _say(f"{'Boxes':13}{tracks.boxes} in frames {tracks.first} to {tracks.last}; {found}")
        for topic, findings in tracks.reading.findings.items():
            _say(f"{topic:13}{', '.join(findings)}")
        for warning in tracks.warnings:
            _say(f"Warning: {warning}")


def _sum_up(
    summary: "Summary", clip: "Clip", tracks: "Tracks | None", signal: int, seconds: float
) -> int:
    """The exit status is 0 only if the whole clip was read."""
    from relatum.files.tables import counted
    from relatum.video.events import clock

    end, warnings, fault = clock(summary.end), [*summary.warnings.values()], None
    if signal:
        fault = f"Stopped at {end}."
    elif summary.failure:
        fault = f"Error: {summary.failure} Stopped at {end}."
    elif clip.is_cut_off:
        stated = f" of {clock(clip.duration)}" if clip.duration else ""
        fault = f"{clip.path} is cut off at {end}{stated}."
    elif tracks and (misfit := tracks.misfit(clip)):
        warnings.append(misfit)
    if clip.damaged and not clip.is_cut_off:
        warnings.append(f"Passed over {counted(clip.damaged, 'damaged frame')}.")
    for warning in warnings:
        _say(f"Warning: {warning}")
    if fault:
        _say(f"{fault} Events that were open end there." if summary.frames else fault)
    frames = counted(summary.frames, "scored frame")
    _say(f"{counted(summary.events, 'event')} from {frames}, in {seconds:.1f} s.")
    return 128 + signal if signal else int(fault is not None)


def _say(line: str) -> None:
    from relatum.files.text import printable

    print(printable(line), file=sys.stderr)

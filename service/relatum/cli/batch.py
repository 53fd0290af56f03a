"""`relatum batch`."""

import sys
from itertools import chain
from pathlib import Path
from time import monotonic
from typing import Annotated, Any

from typer import Argument, BadParameter, Exit, Option

from relatum.cli import requests
from relatum.errors import FileError, RelatumError
from relatum.files.hints import Hints


@requests.with_fields
def batch(
    given: dict[str, Any],
    scenes: Annotated[
        Path,
        Argument(
            exists=True,
            allow_dash=True,
            help="A data set's folder (YOLO, COCO, Pascal VOC, CVAT, LabelMe, Ultralytics JSON, "
            "MOT), one file of labels (COCO, CVAT, Label Studio, Create ML, CSV, MOT), a folder "
            "of photos, or requests as JSON or JSON Lines. `-` is standard input.",
        ),
    ],
    out: Annotated[
        Path | None, Option(dir_okay=False, help="The results, as JSON Lines. A rerun resumes.")
    ] = None,
    url: Annotated[str, Option(envvar="RELATUM_URL", help="The server.")] = "http://127.0.0.1:8000",
    api_key: Annotated[
        str | None, Option(envvar="RELATUM_API_KEY", help="The server's key.")
    ] = None,
    photos: Annotated[
        Path | None,
        Option(exists=True, file_okay=False, help="The photos' folder, if it is elsewhere."),
    ] = None,
    names: requests.NamesOption = None,
    format_name: requests.FormatOption = None,
    class_ids: requests.ClassIdsOption = None,
    columns: requests.ColumnsOption = None,
    box_frame: requests.BoxFrameOption = None,
    dry_run: requests.DryRunOption = False,
    concurrency: Annotated[int, Option(min=1, max=100, help="The most calls in flight.")] = 8,
    retries: Annotated[int, Option(min=0, help="Of a call, while the server is busy or away.")] = 6,
    export: Annotated[
        list[Path] | None, Option(help="Also write a .csv, .dot or .graph.jsonl. Repeatable.")
    ] = None,
    kaggle: Annotated[Path | None, Option(help="Also write an Open Images submission.")] = None,
    open_images: Annotated[
        Path | None,
        Option(exists=True, file_okay=False, help="The challenge's CSV files, for --kaggle."),
    ] = None,
    is_from: Annotated[
        Path | None,
        Option(
            exists=True,
            dir_okay=False,
            help="Another run's results, whose attributes join --kaggle.",
        ),
    ] = None,
) -> None:
    """Send many scenes to a server. The exit status is 1 if any failed."""
    from relatum.client import ApiError, Client, Unreachable
    from relatum.contract import parse_request
    from relatum.files.open_images import Submission
    from relatum.files.results import WRITERS, answers_in, ending_of, write_results
    from relatum.files.run import run_data_set
    from relatum.files.sources import open_data_set
    from relatum.files.survey import survey
    from relatum.files.tables import show

    parse_request(given)
    if not (out or dry_run):
        raise BadParameter("name a file for the results, or pass --dry-run", param_hint="--out")
    if bool(kaggle) != bool(open_images):
        raise BadParameter("it goes together with --open-images", param_hint="--kaggle")
    submission = Submission(open_images) if open_images else None
    exports = [path for path in (*(export or []), kaggle) if path]
    for path in exports:
        ending_of(path, WRITERS)

    start = monotonic()
    with open_data_set(scenes, Hints(photos, names, format_name, class_ids, columns)) as data:
        found = survey(data)
        if not found.scenes:
            raise FileError(f"{scenes} holds no scenes.")
        if dry_run or not out:
            show(found.text)
            raise Exit(1 if found.faults else 0)
        print(found.text, file=sys.stderr)
        taken = [scenes, names, is_from, *data.reading.used]
        for path in (out, *exports):
            requests.keep_apart(path, *taken)
            taken.append(path)
        try:
            with Client(url, api_key, retries=retries) as client:
                summary = run_data_set(data, given, box_frame, client, concurrency, out)
        except (ApiError, Unreachable) as error:
            raise RelatumError(f"{error} Run the same command again to resume.") from None
        for path in export or []:
            write_results(answers_in(out), path)
        if kaggle and submission:
            others = answers_in(is_from) if is_from else ()
            answers = chain(
                answers_in(out), (a.model_copy(update={"triplets": []}) for a in others)
            )
            submission.write(kaggle, (s.with_defaults(given) for s in data.scenes()), answers)
    print(summary.describe(monotonic() - start), file=sys.stderr)
    raise Exit(1 if summary.failed else 0)

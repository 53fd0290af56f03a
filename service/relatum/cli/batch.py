"""`relatum batch`."""

import sys
from functools import partial
from itertools import chain
from pathlib import Path
from time import monotonic
from typing import Annotated

from typer import Argument, BadParameter, Exit, Option

from relatum.cli import requests
from relatum.errors import RelatumError


def batch(
    scenes: Annotated[
        Path,
        Argument(
            exists=True,
            help="JSON Lines; COCO JSON; or a folder of photos, YOLO labels or VOC XML.",
        ),
    ],
    out: Annotated[
        Path, Option(dir_okay=False, help="The results, as JSON Lines. A rerun resumes.")
    ],
    url: Annotated[str, Option(envvar="RELATUM_URL", help="The server.")] = "http://127.0.0.1:8000",
    api_key: Annotated[
        str | None, Option(envvar="RELATUM_API_KEY", help="The server's key.")
    ] = None,
    photos: Annotated[
        Path | None,
        Option(exists=True, file_okay=False, help="The photos' folder, for COCO, YOLO and VOC."),
    ] = None,
    names: requests.NamesOption = None,
    concurrency: Annotated[int, Option(min=1, max=100, help="Calls in flight.")] = 8,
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
    model: requests.ModelOption = None,
    top_k: requests.TopKOption = None,
    min_score: requests.MinScoreOption = None,
    specificity: requests.SpecificityOption = None,
    attributes: requests.AttributesOption = False,
    attention: requests.AttentionOption = False,
    options: requests.OptionsOption = None,
) -> None:
    """Send many scenes to a server. The exit status is 1 if any failed."""
    from relatum.client import ApiError, Client, Unreachable
    from relatum.contract import parse_request
    from relatum.files.kaggle import write_submission
    from relatum.files.open_images import Submission
    from relatum.files.results import WRITERS, ending_of, write_results
    from relatum.files.run import answers_in, run_batch
    from relatum.files.sources import scenes_of

    given = requests.fields(options, model, top_k, min_score, specificity, attributes, attention)
    parse_request(given)
    if bool(kaggle) != bool(open_images):
        raise BadParameter("it goes together with --open-images", param_hint="--kaggle")
    submission = Submission(open_images) if open_images else None
    requests.keep_apart(out, scenes, names, is_from)
    for path in filter(None, [*(export or []), kaggle]):
        ending_of(path, WRITERS)
        requests.keep_apart(path, scenes, names, is_from, out)

    source, start = partial(scenes_of, scenes, photos, names), monotonic()
    try:
        with Client(url, api_key, retries=retries) as client:
            summary = run_batch(source, given, client, out, concurrency)
    except (ApiError, Unreachable) as error:
        raise RelatumError(f"{error} Run the same command again to resume.") from None
    for path in export or []:
        write_results(answers_in(out), path)
    if kaggle and submission:
        others = (
            a.model_copy(update={"triplets": []}) for a in (answers_in(is_from) if is_from else ())
        )
        scenes_sent = (entry.with_defaults(given) for entry in source())
        write_submission(kaggle, submission, scenes_sent, chain(answers_in(out), others))
    print(summary.describe(monotonic() - start), file=sys.stderr)
    raise Exit(1 if summary.failed else 0)

"""`relatum predict`."""

import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Exit, Option

from relatum.cli import requests
from relatum.cli.common import with_settings
from relatum.errors import FileError
from relatum.files.hints import Hints
from relatum.settings import Settings


@with_settings("device", "models", "precision", "detector", "memory")
@requests.with_fields
def predict(
    given: dict[str, Any],
    settings: Settings,
    photo: Annotated[
        Path | None, Argument(exists=True, dir_okay=False, help="Optional for `spatial`.")
    ] = None,
    objects: Annotated[
        Path | None,
        Option(
            exists=True,
            dir_okay=False,
            help="A request or a list of objects in JSON, or labels that `batch` reads.",
        ),
    ] = None,
    names: requests.NamesOption = None,
    class_ids: requests.ClassIdsOption = None,
    columns: requests.ColumnsOption = None,
    box_frame: requests.BoxFrameOption = None,
    dry_run: requests.DryRunOption = False,
    out: Annotated[
        list[Path] | None,
        Option(help="Also write a .png, .json, .csv, .dot or .graph.json. Repeatable."),
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Print the response in place of the table.")
    ] = False,
) -> None:
    """Rank one photo's triplets, without a server. Options win over the file's own fields."""
    from relatum.budget import Budget
    from relatum.cli.needed import only_needed
    from relatum.contract import parse_request
    from relatum.files.results import WRITERS, ending_of, write_results
    from relatum.files.sources import one_photo
    from relatum.files.survey import survey
    from relatum.files.tables import print_response, show
    from relatum.files.text import rewriting
    from relatum.files.upright import made_upright
    from relatum.predictor import Predictor
    from relatum.scene.photo import read_photo

    if photo is None and objects is None:
        raise FileError("Name a photo, as in: relatum predict photo.jpg --objects boxes.json")
    data = one_photo(photo, objects, Hints(names=names, class_ids=class_ids, columns=columns))
    if dry_run:
        show(survey(data).text)
        raise Exit
    (scene,) = data.scenes()
    image = scene.photo.read_bytes() if scene.photo else None
    if not data.is_requests:
        print(survey(data).text, file=sys.stderr)
        scene = (made_upright(scene, image, box_frame) if image else scene).checked()
    for path in out or []:
        ending_of(path, [".png", *WRITERS])
        requests.keep_apart(path, scene.photo, objects, *data.reading.used)
    request = parse_request({"id": scene.id} | scene.fields | given)

    needed = only_needed(settings, request.model, settings.detector and request.objects is None)
    with (
        Predictor(needed) as predictor,
        predictor.answering(request, image) as response,
    ):
        response.warnings += scene.warnings
        for path in out or []:
            if path.suffix.lower() == ".png":
                from relatum.render.picture import render_png

                picture = read_photo(request, image, settings.max_pixels)
                with rewriting(path) as file:
                    file.buffer.write(render_png(picture, request, response, Budget()))
            else:
                write_results([response], path)
    if as_json:
        sys.stdout.buffer.write(f"{response.model_dump_json()}\n".encode())  # JSON is UTF-8.
    else:
        print_response(response)

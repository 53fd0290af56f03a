"""`relatum predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from relatum.cli import requests
from relatum.cli.common import with_settings
from relatum.errors import FileError
from relatum.settings import Settings


@with_settings("device", "models", "precision", "detector", "memory")
def predict(
    settings: Settings,
    photo: Annotated[
        Path | None, Argument(exists=True, dir_okay=False, help="Optional for `spatial`.")
    ] = None,
    objects: Annotated[
        Path | None,
        Option(
            exists=True,
            dir_okay=False,
            help="A request or a list of objects in JSON; COCO; YOLO; VOC.",
        ),
    ] = None,
    names: requests.NamesOption = None,
    out: Annotated[
        list[Path] | None,
        Option(help="Also write a .png, .json, .csv, .dot or .graph.json. Repeatable."),
    ] = None,
    as_json: Annotated[
        bool, Option("--json", help="Print the response in place of the table.")
    ] = False,
    model: requests.ModelOption = None,
    top_k: requests.TopKOption = None,
    min_score: requests.MinScoreOption = None,
    specificity: requests.SpecificityOption = None,
    attributes: requests.AttributesOption = False,
    attention: requests.AttentionOption = False,
    options: requests.OptionsOption = None,
) -> None:
    """Rank one photo's triplets, without a server. Options win over the file's own fields."""
    from relatum.budget import Budget
    from relatum.bundle.bundle import find_bundles
    from relatum.contract import parse_request
    from relatum.files.results import WRITERS, ending_of, write_results
    from relatum.files.sources import scene_of
    from relatum.files.tables import print_response
    from relatum.predictor import Predictor, default_model
    from relatum.render.picture import render_png
    from relatum.scene.photo import read_photo
    from relatum.storage import replacing

    if photo is None and objects is None:
        raise FileError("Name a photo, as in: relatum predict photo.jpg --objects boxes.json")
    scene = scene_of(photo, objects, names)
    if scene.fault:
        raise FileError(f"{scene.where}: {scene.fault}.")
    for path in out or []:
        ending_of(path, [".png", *WRITERS])
        requests.keep_apart(path, scene.photo, objects, names)
    given = requests.fields(options, model, top_k, min_score, specificity, attributes, attention)
    request = parse_request({"id": scene.id} | scene.fields | given)
    image = scene.photo.read_bytes() if scene.photo else None

    served = [bundle.manifest.name for bundle in find_bundles(settings.models, settings.only)]
    wanted = request.model or default_model(served, settings.default_model)
    needed = {
        "only": [wanted] if wanted in served else served,
        "default_model": None,
        "detector": settings.detector and request.objects is None,
    }
    with (
        Predictor(settings.model_copy(update=needed)) as predictor,
        predictor.answering(request, image) as response,
    ):
        for path in out or []:
            if path.suffix.lower() == ".png":
                picture = read_photo(request, image, settings.max_pixels)
                with replacing(path) as scratch:
                    scratch.write_bytes(render_png(picture, request, response, Budget()))
            else:
                write_results([response], path)
    if as_json:
        print(response.model_dump_json())
    else:
        print_response(response)

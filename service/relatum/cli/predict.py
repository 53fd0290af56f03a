"""`relatum predict`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from relatum.cli import requests
from relatum.cli.common import (
    DetectorOption,
    DeviceOption,
    MemoryOption,
    ModelsOption,
    PrecisionOption,
)
from relatum.errors import FileError


def predict(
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
    device: DeviceOption = "auto",
    models: ModelsOption = None,
    precision: PrecisionOption = None,
    detector: DetectorOption = False,
    memory: MemoryOption = None,
) -> None:
    """Rank one photo's triplets, without a server. Options win over the file's own fields."""
    from relatum.bundle.bundle import find_bundles
    from relatum.contract import parse_request
    from relatum.formats.sources import scene_of
    from relatum.job import Job
    from relatum.predictor import Predictor, default_model
    from relatum.results.files import WRITERS, ending_of, write_results
    from relatum.results.picture import render_png
    from relatum.results.tables import print_response
    from relatum.runtime.onnx import open_runtime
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

    bundles = find_bundles(models)
    wanted = request.model or default_model([bundle.manifest.name for bundle in bundles])
    bundles = [bundle for bundle in bundles if bundle.manifest.name == wanted] or bundles
    detector = detector and request.objects is None
    with Predictor(
        bundles, open_runtime(device), precision=precision, detector=detector, memory=memory
    ) as predictor:
        response = predictor.predict(request, image)
    for path in out or []:
        if path.suffix.lower() == ".png":
            with replacing(path) as scratch:
                scratch.write_bytes(
                    render_png(predictor.photo(request, image), request, response, Job())
                )
        else:
            write_results([response], path)
    if as_json:
        print(response.model_dump_json())
    else:
        print_response(response)

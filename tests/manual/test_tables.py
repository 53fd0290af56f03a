"""The manual's reference tables list what the code has, and its figures are the manifests'."""

import json
import re
import tomllib
from typing import get_args

import pytest

from relatum.bundle.bundle import SHIPPED
from relatum.client import AsyncClient, Client
from relatum.contract import Detect, Object, Request, Response
from relatum.contract.problem import _KINDS
from relatum.files.hints import FormatName
from relatum.files.results import WRITERS
from relatum_export.recipe import Attributes, AttributeSource
from tests.helpers import code_block
from tests.manual.blocks import ROOT, prose_of
from tests.manual.commands import PROGRAMS, options_of

SERVICE = ROOT / "service/relatum"


def table(page, header):
    """The rows of cells, of every table on the page whose header starts so."""
    pattern = rf"^\| {re.escape(header)}.*\n\|-.*\n((?:\|.*\n)+)"
    found = "".join(re.findall(pattern, prose_of(ROOT / "docs" / page), re.MULTILINE))
    assert found, f"{page} has no table that starts with {header}"
    return [[cell.strip() for cell in row.split("|")[1:-1]] for row in found.splitlines()]


def names(text):
    return re.findall(r"`([^`]+)`", text)


def listed(page, header, column=0):
    return {name for row in table(page, header) for name in names(row[column])}


def manifest(model):
    return json.loads((SHIPPED / model / "manifest.json").read_text())


def source(folder, pattern):
    return "".join(path.read_text("utf-8") for path in (SERVICE / folder).rglob(pattern))


def test_the_requests_fields_and_defaults():
    parts = {"": Request, "objects[].": Object, "detect.": Detect}
    fields = {
        start + name: field
        for start, part in parts.items()
        for name, field in part.model_fields.items()
    }
    shown = {names(row[0])[0]: row[1].strip("`") for row in table("api.md", "Field | Default")}
    assert shown.keys() == fields.keys()
    for name, field in fields.items():
        if field.is_required() or field.default is not None:
            default = "required" if field.is_required() else str(field.default)
            assert shown[name] == default.lower().removesuffix(".0"), name


def test_the_responses_fields_and_warnings():
    shown = {name.split("[")[0] for name in listed("api.md", "Field | Meaning")}
    assert shown == Response.model_fields.keys()
    assert listed("api.md", "Warning") == {*re.findall(r'code="(\w+)"', source("scene", "*.py"))}


def test_the_routes(http):
    paths = http.get("/openapi.json").json()["paths"]
    routes = {f"{method.upper()} {path}" for path in paths for method in paths[path]}
    assert listed("api.md", "Route") == routes | {"GET /", "GET /docs"}


def test_the_errors():
    shown = {(int(row[0]), code) for row in table("api.md", "Status") for code in names(row[1])}
    never_read_by_a_caller = {(422, "invalid_file"), (408, "cancelled")}
    assert shown == {*_KINDS.values(), (401, "unauthorized")} - never_read_by_a_caller


def test_the_commands():
    commands = {f"relatum {name}" for name in PROGRAMS["relatum"].commands}
    assert listed("commands.md", "Command") == commands | {"relatum-export"}


@pytest.mark.parametrize("name", ["predict", "batch"])
def test_a_commands_options(name):
    real = options_of(PROGRAMS["relatum"].commands[name])
    shown = listed("commands.md", "Option of both") | listed("commands.md", f"Option of `{name}`")
    for cell, meaning in table("files.md", "Option"):
        (option,) = names(cell)
        if name == "batch" or "Only `batch`" not in meaning:
            shown.add(option)
            choices = option != "--format" and real[option].type_descriptor.choices
            assert {*(choices or ())} <= {*names(meaning)}
    assert shown == real.keys()


def test_the_formats_read_and_written():
    assert listed("files.md", "Format", 1) == {*get_args(FormatName)}
    assert listed("commands.md", "Ending") == {".png", *WRITERS}


@pytest.mark.parametrize("client", [Client, AsyncClient])
def test_the_clients_methods(client):
    shown = {call.split("(")[0] for call in listed("python.md", "Method")}
    assert shown == {name for name in dir(client) if not name.startswith("_")}


def test_the_models_and_their_attributes():
    models = {path.parent.name for path in SHIPPED.glob("*/manifest.json")}
    assert listed("models.md", "Model") == models
    given = {name for model in models for name in manifest(model)["attributes"]}
    assert listed("attributes.md", "Attributes") == given


def test_the_settings_for_training_attributes():
    Attributes.model_validate(tomllib.loads(code_block("attributes.md", "toml"))["attributes"])
    assert listed("attributes.md", "Setting of a data") <= AttributeSource.model_fields.keys()
    assert listed("attributes.md", "Setting of `[attr") <= Attributes.model_fields.keys()


def test_the_playgrounds_controls():
    views = source("playground/views", "*.js")
    controls = re.findall(r"\*\*(.+?)\*\*", prose_of(ROOT / "docs/playground.md"))
    assert controls and [name for name in controls if name not in views] == []


def test_the_codes_layout():
    places = listed("internals.md", "Step", 1) | listed("internals.md", "Where")
    assert [place for place in places if not (SERVICE / place).exists()] == []
    scorers = {path.stem for path in SERVICE.glob("scorers/[a-z]*.py")}
    assert listed("internals.md", "Scorer") == scorers


def test_each_models_accuracy():
    models = ("cat-open", "cat-fast", "cat", "spatial")
    measures = [
        ("vcoco-more", "all", "every_pair_map"),
        ("vcoco-more", "all", "predicate_map"),
        ("vcoco", "all", "predicate_map"),
        ("vrd", "with_photos", "predicate_r50"),
        ("vrd", "with_photos", "all_pairs_r50"),
    ]
    rows = table("accuracy.md", "Measure | " + " | ".join(f"`{name}`" for name in models))
    for (data, part, key), (_, *cells) in zip(measures, rows, strict=True):
        real = [manifest(model)["figures"][data][part].get(key) for model in models]
        assert [float(cell) if cell else None for cell in cells] == pytest.approx(real, abs=0.051)


def test_the_accuracy_of_find():
    real = manifest("cat-open")["figures"]["vcoco-more"]["all"]["find"]
    halves = [half for row in table("accuracy.md", "Action") for half in (row[:4], row[4:])]
    assert {action.strip("`") for action, *_ in halves} == real.keys()
    for action, *cells in halves:
        own = [real[action.strip("`")][key] for key in ("rows", "precision", "recall")]
        assert [*map(float, cells)] == pytest.approx(own, abs=0.51)

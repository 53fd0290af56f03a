"""The manual says what the product does."""

import json
import re
import subprocess

import pytest

from relatum import scorers
from relatum.bundle.manifest import Manifest
from relatum.predictor import Predictor
from relatum_export.export.folder import write_bundle
from tests.helpers import ROOT, code_block, program, scores

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_readmes_call_gives_the_output_shown(server):
    program("curl")
    call = code_block("../README.md", "sh", 1).replace("127.0.0.1:8000", server.url)
    real = json.loads(subprocess.check_output(call, shell=True, cwd=ROOT))
    shown = json.loads(code_block("../README.md", "json"))
    assert scores(real) == pytest.approx(scores(shown), abs=0.02)
    assert real | {"triplets": []} == shown | {"triplets": []}


def test_ci_calls_the_readmes_test_command():
    assert code_block("../README.md", "sh", 2).strip() in (ROOT / ".ci/run").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings
            ]


def test_the_scorer_in_the_guide_is_served_as_one_new_file(tmp_path, monkeypatch):
    (tmp_path / "overlap.py").write_text(code_block("internals.md", "python"))
    monkeypatch.setattr(scorers, "__path__", [*scorers.__path__, str(tmp_path)])
    manifest = Manifest(name="own", predicates=["touch"], rarity=[0], scorer={"kind": "overlap"})
    bundle = write_bundle(
        tmp_path / "own", manifest, {"labels.json": b'{"trained": [null], "rows": {}}'}
    )
    objects = [{"label": "a", "box": [0, 0, 20, 10]}, {"label": "b", "box": [10, 0, 20, 10]}]
    with Predictor(models=bundle.folder, device="cpu") as predictor:
        response = predictor.predict({"image_size": [20, 20], "objects": objects})
    assert scores(response) == {(0, "touch", 1): 0.5}

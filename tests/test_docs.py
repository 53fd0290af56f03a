"""The manual says what the product does."""

import ast
import re

import pytest

from relatum import scorers
from relatum.bundle.manifest import Manifest
from relatum.predictor import Predictor
from relatum_export.export.folder import write_bundle
from tests.helpers import code_block, scores
from tests.manual.blocks import PAGES, ROOT, Block, blocks_of, prose_of
from tests.manual.commands import faults_in
from tests.manual.reader import follow, matches

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@each_page
def test_examples_run_and_give_the_output_shown(page, tmp_path, request):
    follow(page, tmp_path, request.getfixturevalue)


@each_page
def test_commands_and_options_exist(page):
    """This covers examples that are marked `not-run`, and commands within a sentence."""
    blocks = blocks_of(page)
    inline = [text.replace("\n", " ") for text in re.findall(r"`([^`]+)`", prose_of(page))]
    code = [block.text for block in blocks if block.language == "sh"] + inline
    assert [fault for text in code for fault in faults_in(text)] == []
    for block in blocks:
        assert re.fullmatch(r"|not-run|output|file=\S+", block.mark)
        for node in ast.parse(block.text).body if block.language == "python" else ():
            if isinstance(node, ast.ImportFrom) and node.module.startswith("relatum"):
                exec(ast.unparse(node), {})


@pytest.mark.parametrize(
    "code",
    [
        "relatum guess photo.jpg",
        "relatum batch photos \\\n  --output results.jsonl",
        "true && .venv/bin/relatum serve --device abacus",
        "relatum-export teach scenes.jsonl --top-k 3",
        "python -m benchmarks.nothing",
        "python -m benchmarks --nothing",
        'pip install ".[cpu,nothing]"',
    ],
)
def test_a_wrong_command_is_noticed(code):
    assert len([*faults_in(code)]) == 1


@pytest.mark.parametrize(
    ("language", "shown", "real", "same"),
    [
        ("text", "wear 0.80\n2 scenes in ... s", "wear   0.8123\n2 scenes in 4.1 s\n", True),
        ("text", "wear 0.80", "wear 0.70", False),
        ("text", "wear 0.80", "hold 0.80", False),
        ("text", "2 scenes", "3 scenes", False),
        ("text", "wear 0.80", "wear 0.80\nhold 0.20", False),
        ("json", '{"a": [0.8], "b": null}', '{"b": null, "a": [0.81]}', True),
        ("json", '{"a": [0.8]}', '{"a": [0.8], "b": null}', False),
        ("json", '{"a": [0.8]}', '{"a": [0.8, 0.1]}', False),
        ("json", '{"a": [0.8]}', '{"a": [0.6]}', False),
    ],
)
def test_wrong_output_is_noticed(language, shown, real, same):
    assert matches(Block(language, "output", shown), real) == same


def test_ci_calls_the_readmes_test_command():
    (command,) = (b.text for b in blocks_of(ROOT / "README.md") if "bin/pytest" in b.text)
    assert command.strip() in (ROOT / ".ci/run").read_text()


@each_page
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

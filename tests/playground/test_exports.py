"""What the playground gives to take away. Its code is run, and its files are read."""

import json
import os
import subprocess
import sys
import zipfile

import pytest
from PIL import Image
from playwright.sync_api import expect

from relatum_export.data.scenes import Relationship, read_scenes
from tests.helpers import PHOTO, program, scores
from tests.playground.chromium import (
    answered,
    button,
    choose,
    download,
    draw,
    paste,
    snippet,
    visit,
)
from tests.playground.photos import UPRIGHT_SIZE, awkward_photo

ODD_LABEL = """<img src=x> it's "$(touch made)" `a` \\n ü"""
ODD_NAME = """-it's; a "$photo",1.jpg"""


def output_of(command, script, folder):
    done = subprocess.run(
        command,
        input=script,
        cwd=folder,
        capture_output=True,
        encoding="utf-8",
        env=os.environ | {"PYTHONUTF8": "1"},
    )
    assert (done.returncode, done.stderr) == (0, "")
    return done.stdout


@pytest.mark.parametrize("origin", ["example", "paste", "file", "no photo"])
def test_the_code_runs_and_text_stays_text(page, server, tmp_path, origin):
    program("curl")
    visit(page, server)
    if origin == "paste":
        paste(page, PHOTO)
    elif origin == "file":
        (tmp_path / ODD_NAME).write_bytes(PHOTO)
        choose(page, tmp_path / ODD_NAME)
    elif origin == "no photo":
        page.get_by_label("Model", exact=True).select_option("spatial")
        page.get_by_text("Options").click()
        page.get_by_label("Leave out restatements").uncheck()
    draw(page, "woman", [30, 30, 360, 500])
    draw(page, ODD_LABEL, [280, 340, 500, 500])
    answered(page)
    expect(page.locator(".tag").last).to_have_text(ODD_LABEL)
    expect(page.locator("img[src=x]")).to_have_count(0)

    shown = json.loads(download(page, "Answer as JSON").read_text(encoding="utf-8"))
    from_curl = json.loads(output_of(["sh"], snippet(page), tmp_path))
    assert ODD_LABEL in from_curl["labels"]
    assert scores(from_curl) == pytest.approx(scores(shown), abs=1e-3)
    printed = output_of([sys.executable], snippet(page, "Python"), tmp_path).splitlines()
    assert [line.rpartition(" ")[0] for line in printed] == [
        f"{found['subject']['label']} {found['predicate']} {found['object']['label']}"
        for found in shown["triplets"]
    ]
    assert not (tmp_path / "made").exists()


def test_the_code_is_copied_and_the_picture_is_a_png(page, server):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    visit(page, server)
    with Image.open(download(page, "Picture as PNG")) as image:
        assert (image.format, image.width) == ("PNG", 800)
    text = snippet(page)
    button(page, "Export").click()
    button(page, "Copy").click()
    expect(button(page, "Copied")).to_be_visible()
    assert page.evaluate("navigator.clipboard.readText()") == text


def add_triplet(page, subject, predicate, object_):
    page.get_by_label("Its subject").select_option(label=subject)
    page.get_by_label("Its predicate").fill(predicate)
    page.get_by_label("Its object").select_option(label=object_)
    button(page, "Add as true").click()


def test_marks_become_scenes_that_training_reads(page, server, tmp_path):
    visit(page, server)
    page.get_by_label("Predicates").fill("wear")
    answered(page)
    for words, truth in (("person wear jacket", "True"), ("person wear helmet", "False")):
        button(page.locator(".row", has_text=words), truth).click()
    add_triplet(page, "logo", " sewn on ", "jacket")
    add_triplet(page, "helmet", "on", "helmet")
    expect(page.locator("#marks li")).to_have_count(3)
    button(page, "Remove box 4").click()

    (file := tmp_path / "côté; 1.webp").write_bytes(awkward_photo("WEBP"))
    choose(page, file)
    for label, box in (("flag", [5, 5, 60, 300]), ("", [150, 20, 300, 170]), ("x", [9, 9, 99, 99])):
        draw(page, label, box, width=400)
    add_triplet(page, "x", " sewn on ", "unlabelled 1")
    button(page, "Remove box 1").click()

    zipfile.ZipFile(download(page, "Scenes as ZIP")).extractall(tmp_path / "scenes")
    first, second = read_scenes(tmp_path / "scenes/scenes.jsonl")
    assert first.relationships == [Relationship(subject=0, predicate="wear", object=1)]
    assert first.false_relationships == [Relationship(subject=0, predicate="wear", object=2)]
    assert second.relationships == [Relationship(subject=1, predicate="sewn on", object=0)]
    assert [item.label for item in second.objects] == ["object", "x"]
    assert (second.image(), second.image_size) == (file.read_bytes(), UPRIGHT_SIZE)

"""Asking questions in the playground, and reading the answers."""

# The test of `/docs` imports the fixtures `browser` and `page` from here.
# ruff: noqa: F401, F811

import re

from playwright.sync_api import expect

from tests.helpers import OBJECTS, PHOTO, answer
from tests.playground.chromium import (
    answered,
    browser,
    button,
    draw,
    page,
    request_of,
    rows,
    visit,
)


def words(response):
    return [
        f"{found['subject']['label']} {found['predicate']} {found['object']['label']}"
        for found in response["triplets"]
    ]


def test_it_opens_on_the_example_with_the_apis_answer(page, server, http):
    visit(page, server)
    expect(rows(page)).to_have_text(words(answer(http, {"objects": OBJECTS, "top_k": 6}, PHOTO)))
    expect(page.locator(".caption").first).to_have_text("wear")
    expect(button(page, "Undo")).to_be_disabled()


def test_pointing_at_a_triplet_shows_its_pair_and_its_attention(page, server):
    visit(page, server)
    expect(page.locator(".answer")).to_contain_text("where the model looked")
    rows(page).first.hover()
    expect(page.locator(".object:not(.faded)")).to_have_text(["person", "jacket"])
    darkest, lightest = page.locator(".attention").evaluate(
        """async (image) => {
            await image.decode();
            const pen = new OffscreenCanvas(256, 256).getContext("2d");
            pen.drawImage(image, 0, 0);
            const veil = pen.getImageData(0, 0, 256, 256).data.filter((_, at) => at % 4 === 3);
            return [veil[255], veil.sort()[0]];
        }"""
    )
    assert darkest > 150 > 80 > lightest


def test_any_phrase_is_ranked_and_nothing_moves_when_the_answer_does(page, server):
    visit(page, server)
    parts = page.locator(".stage, .answer, .panel, .photos")
    layout = [part.bounding_box() for part in parts.all()]
    page.get_by_label("Predicates").fill("posing with, ")
    expect(page.locator(".row b")).to_have_text(["posing with"] * 6)
    page.get_by_label("Model", exact=True).select_option("spatial")
    expect(page.get_by_role("alert")).to_be_visible()
    assert [part.bounding_box() for part in parts.all()] == layout


def test_find_shows_the_matches_and_the_subjects_without_one(page, server):
    visit(page, server)
    draw(page, "man", [400, 20, 500, 200])
    button(page, "Find").click()
    for part, text in {"subject": "person", "predicate": "wear", "object": "jacket"}.items():
        page.get_by_label(f"{part} of pattern 1").fill(text)
    answered(page)
    expect(rows(page)).to_have_text(["person wear jacket"])
    expect(page.locator(".found")).to_contain_text("1 match")
    expect(page.locator(".without .chip")).to_have_text(["man"])
    expect(page.locator(".lacking")).to_have_text(["man · no match"])

    page.get_by_text("Options").click()
    page.get_by_label("Least score").fill("1")
    page.keyboard.press("Enter")
    expect(page.locator(".without .chip")).to_have_text(["person", "man"])


def test_the_options_reach_the_request(page, server):
    visit(page, server)
    page.get_by_label("Model", exact=True).select_option("cat-fast")
    page.get_by_text("Options").click()
    for name, value in {"Triplets": "3", "For each pair": "2", "Specificity": "0.5"}.items():
        page.get_by_role("slider", name=name).fill(value)
    page.get_by_label("Leave out restatements").uncheck()
    page.get_by_label("States and attributes").check()
    answered(page)
    assert request_of(page) == {
        "model": "cat-fast",
        "image_size": [512, 512],
        "objects": OBJECTS,
        "top_k": 3,
        "predicates_per_pair": 2,
        "specificity": 0.5,
        "distinct": False,
        "attributes": True,
    }
    expect(button(page, "True")).to_have_count(3)
    expect(rows(page).nth(3)).to_contain_text(" is ")


def test_two_models_answer_side_by_side_and_a_refusal_is_explained(page, server, http):
    visit(page, server)
    page.get_by_label("Compare with").select_option("spatial")
    answered(page)
    first, second = (page.get_by_label(f"Answer of {name}") for name in ("cat-open", "spatial"))
    expected = answer(http, {"model": "spatial", "objects": OBJECTS, "top_k": 6}, PHOTO)
    expect(rows(second)).to_have_text(words(expected))
    expect(page.locator(".answer .status")).to_have_text([re.compile(r"^[\d.]+ ms$")] * 2)
    assert first.bounding_box()["y"] == second.bounding_box()["y"]

    page.get_by_label("Predicates").fill("wear, posing with")
    expect(second).to_contain_text("spatial doesn't know the predicate “posing with”")
    expect(first.locator(".status")).to_contain_text("ms")

    page.get_by_label("Predicates").fill("")
    page.get_by_label("Label of box 3").fill("")
    expect(second).to_contain_text("spatial needs a label on every box")
    expect(first.locator(".status")).to_contain_text("ms")
    button(page, "Label it").click()
    page.keyboard.type("helmet")
    answered(page)
    expect(rows(second)).to_have_text(words(expected))

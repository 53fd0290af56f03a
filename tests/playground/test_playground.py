"""The playground, in real Chromium."""

import json
import subprocess

import pytest
from playwright.sync_api import expect, sync_playwright

from relatum.example import EXAMPLE_PHOTO
from tests.helpers import program
from tests.servers import serving

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def page(browser):
    page, faults = browser.new_page(viewport={"width": 1280, "height": 900}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda note: "Content Security" in note.text and faults.append(note.text))
    page.on("request", lambda call: "//127.0.0.1:" in call.url or faults.append(call.url))
    yield page
    page.close()
    assert faults == []


def open_example(page, server):
    page.goto(server.url)
    page.get_by_role("button", name="Use the example").click()
    expect(page.locator("#triplets.answered:not(.stale) li")).to_have_count(5)


def next_request(page, action):
    """The request that the page would now send, read from its own curl command."""
    action()
    page.get_by_role("button", name="Copy as curl").click()
    return json.loads(page.locator("#curl").inner_text().split("request=")[1][:-1])


def test_hovering_shows_the_pair_and_its_attention(page, server):
    open_example(page, server)
    expect(page.locator(".caption").first).to_have_text("wear")
    page.locator("#triplets li").first.hover()
    expect(page.locator(".box:not(.faded)")).to_have_text(["person", "jacket"])
    assert (
        page.locator("#attention").evaluate(
            "c => c.getContext('2d').getImageData(500, 5, 1, 1).data[3]"
        )
        > 100
    )


def test_boxes_are_drawn_labelled_and_moved_with_the_mouse(page, server):
    open_example(page, server)
    stage = page.locator("#stage").bounding_box()

    def drag(start, end):
        page.mouse.move(*start)
        page.mouse.down()
        page.mouse.move(*end, steps=3)
        page.mouse.up()

    def point(x, y):
        return stage["x"] + x / 512 * stage["width"], stage["y"] + y / 512 * stage["height"]

    drag(point(370, 20), point(470, 280))
    drawn = next_request(page, lambda: page.keyboard.type("<img src=x>"))["objects"][4]
    assert drawn == {"label": "<img src=x>", "box": pytest.approx([370, 20, 470, 280], abs=2)}
    expect(page.locator("#warnings")).to_contain_text("<img src=x>")
    assert page.locator("img[src=x]").count() == 0
    moved = next_request(page, lambda: drag(point(380, 26), point(350, 46)))["objects"][4]
    assert moved["box"] == pytest.approx([340, 40, 440, 300], abs=2)


def test_it_works_by_keyboard_at_phone_width(page, server):
    page.set_viewport_size({"width": 360, "height": 740})
    open_example(page, server)
    page.locator(".tag").nth(3).focus()
    keys = ("ArrowRight", "Shift+ArrowDown")
    assert next_request(page, lambda: list(map(page.keyboard.press, keys)))["objects"][3][
        "box"
    ] == [138, 348, 215, 430]
    page.locator(".tag").nth(3).press("Delete")
    expect(page.locator(".box")).to_have_count(3)
    page.keyboard.press("Enter")  # The focus has moved to "Add a box".
    expect(page.get_by_label("Label of object 3")).to_be_focused()
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_the_copied_call_runs_with_the_chosen_model(page, server):
    open_example(page, server)
    page.get_by_label("Model").select_option("spatial")
    page.get_by_label("Label of object 3").fill("it's $(a); logo")
    expect(page.locator("#status")).to_contain_text("spatial")
    page.get_by_role("button", name="Copy as curl").click()
    program("curl")
    output = subprocess.check_output(
        page.locator("#curl").inner_text(), shell=True, cwd=EXAMPLE_PHOTO.parent
    )
    assert json.loads(output)["model"] == "spatial"
    assert "it's $(a); logo" in json.loads(output)["labels"]


def test_detection_fills_the_boxes_or_says_how_to_turn_it_on(page, server, detector_server):
    for url, place, text in (
        (server.url, "#error", "--detector"),
        (detector_server.url, "#boxes", "person"),
    ):
        page.goto(url)
        page.locator("#file").set_input_files(EXAMPLE_PHOTO)
        page.get_by_role("button", name="Detect objects").click()
        expect(page.locator(place)).to_contain_text(text)


def test_it_asks_for_the_key_and_uses_it(page):
    with serving("--api-key", "sesame") as server:
        page.goto(server.url)
        expect(page.get_by_role("alert")).to_contain_text("API key")
        page.get_by_label("API key").fill("sesame")
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Use the example").click()
        expect(page.locator("#triplets li")).to_have_count(5)

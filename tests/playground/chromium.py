"""Real Chromium, and the steps that a person takes in the playground."""

import base64
import json

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.helpers import program

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]
PATIENCE_MS = 60_000
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    path = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def page(browser):
    yield from watched(browser, viewport={"width": 1280, "height": 900})


@pytest.fixture
def phone(browser):
    yield from watched(
        browser, viewport={"width": 360, "height": 740}, has_touch=True, is_mobile=True
    )


def watched(browser, **settings):
    """A page that fails its test if it throws, breaks its policy or calls another host."""
    context, faults = browser.new_context(**settings), []
    context.set_default_timeout(PATIENCE_MS)
    context.on("weberror", lambda fault: faults.append(fault.error))
    context.on("console", lambda note: "Content Security" in note.text and faults.append(note.text))
    context.on("request", lambda call: "//127.0.0.1:" in call.url or faults.append(call.url))
    yield context.new_page()
    context.close()
    assert faults == []


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def visit(page, server):
    page.goto(server.url)
    answered(page)


def answered(page):
    """Wait until every answer on show is about the scene as it is now."""
    expect(page.locator(".answer.fresh").first).to_be_visible()
    expect(page.locator(".answer:not(.fresh)")).to_have_count(0)


def rows(page):
    return page.locator(".row .words")


def labels(page):
    return page.locator("#objects input.plain").evaluate_all("all => all.map(one => one.value)")


def choose(page, file):
    """Open a photo, and wait for it to join the others."""
    photos = page.locator(".thumbnail img")
    count = photos.count()
    page.locator("#file").set_input_files(file)
    expect(photos).to_have_count(count + 1)


def paste(page, photo):
    page.evaluate(
        """text => {
            const clipboardData = new DataTransfer();
            const bytes = Uint8Array.from(atob(text), (one) => one.charCodeAt(0));
            clipboardData.items.add(new File([bytes], "image.png"));
            const event = new ClipboardEvent("paste", { clipboardData, bubbles: true });
            document.body.dispatchEvent(event);
        }""",
        base64.b64encode(photo).decode(),
    )
    expect(page.get_by_alt_text("image.png")).to_be_visible()


def point(page, x, y, width=512):
    """Where a pixel of a photo of this width is on the screen."""
    photo = page.locator(".photo").first.bounding_box()
    return photo["x"] + x * photo["width"] / width, photo["y"] + y * photo["width"] / width


def middle(locator):
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def drag(page, start, end):
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end, steps=2)
    page.mouse.up()


def draw(page, label, box, width=512):
    page.keyboard.press("Escape")
    page.keyboard.press("b")
    drag(page, point(page, *box[:2], width), point(page, *box[2:], width))
    page.keyboard.insert_text(label)
    page.keyboard.press("Enter")


def download(page, name):
    button(page, "Export").click()
    with page.expect_download() as started:
        button(page, name).click()
    button(page, "Close").click()
    return started.value.path()


def snippet(page, language="curl"):
    button(page, "Export").click()
    if language != "curl":
        button(page, language).click()
    expect(page.locator("pre")).to_contain_text("request")
    text = page.locator("pre").text_content()
    button(page, "Close").click()
    return text


def request_of(page):
    """What the page is asking, as it exports it."""
    return json.loads(download(page, "Request as JSON").read_text(encoding="utf-8"))


def boxes(page):
    return [item["box"] for item in request_of(page)["objects"]]

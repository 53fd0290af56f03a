"""The playground, with a server that refuses, fails or stops."""

import httpx
from playwright.sync_api import expect

from relatum.errors import DeviceError, Overloaded
from tests.helpers import PHOTO
from tests.playground.chromium import answered, button, rows, snippet, visit
from tests.servers import serving


def expect_old_answer(page, cause):
    expect(page.get_by_role("alert")).to_contain_text(cause)
    expect(page.locator(".answer .status")).to_have_text("Old answer")
    expect(rows(page)).to_have_count(6)
    expect(button(page, "Try again")).to_be_visible()


def test_a_failed_device_is_named_and_a_busy_server_is_asked_again(page, proxy):
    visit(page, proxy)
    proxy.error = DeviceError("The inference device has failed.")
    page.get_by_label("Label of box 4").fill("badge")
    expect_old_answer(page, "The inference device has failed.")

    proxy.error = Overloaded("The queue is full.")
    button(page, "Try again").click()
    expect_old_answer(page, "The server is busy")
    proxy.error = None
    answered(page)
    expect(page.get_by_role("alert")).to_have_count(0)


def enter_key(page, key):
    page.get_by_label("Key", exact=True).fill(key)
    page.keyboard.press("Enter")


def test_it_asks_for_the_key_and_outlasts_a_restart_with_another(page):
    with serving("--only", "spatial", "--api-key", "sesame") as server:
        assert httpx.post(f"{server.url}/v1/preview", files={"image": PHOTO}).status_code == 401
        page.goto(server.url)
        expect(page.get_by_role("alert")).to_contain_text("needs an API key")
        button(page, "Enter the key").click()
        for wrong in ("barley", "ключ"):
            enter_key(page, wrong)
            expect(page.get_by_text("That key is wrong.")).to_be_visible()
        enter_key(page, "sesame")
        answered(page)
        assert "$RELATUM_API_KEY" in snippet(page)
        assert "sesame" not in snippet(page) + page.evaluate("JSON.stringify(localStorage)")

    page.get_by_label("Label of box 4").fill("badge")
    expect_old_answer(page, "The server can't be reached")

    with serving("--only", "spatial", "--api-key", "millet", port=httpx.URL(server.url).port):
        button(page, "Try again").click()
        expect(page.get_by_role("alert")).to_contain_text("The API key is wrong")
        button(page, "Enter the key").click()
        enter_key(page, "millet")
        answered(page)

"""`/docs`, in real Chromium."""

from playwright.sync_api import expect

from tests.playground.test_playground import browser, page  # noqa: F401
from tests.servers import serving


def test_the_page_asks_for_the_key_and_sends_the_example(page):  # noqa: F811
    with serving("--only", "spatial", "--api-key", "sesame") as server:
        page.goto(f"{server.url}/docs")
        for key in ("barley", "sesame"):
            page.get_by_label("API key").fill(key)
            page.keyboard.press("Enter")
            if key != "sesame":
                expect(page.get_by_text("That key is wrong.")).to_be_visible()
        page.locator("#operations-default-relationships").click()
        page.get_by_role("button", name="Execute").click()
        expect(page.locator(".live-responses-table")).to_contain_text('"triplets"')

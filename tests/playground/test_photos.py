"""Opening photos in the playground, and keeping the work on each."""

import json

import pytest
from playwright.sync_api import expect

from tests.helpers import OBJECTS, PHOTO, answer, encoded, picture, scores
from tests.playground.chromium import (
    answered,
    button,
    choose,
    download,
    draw,
    labels,
    paste,
    request_of,
    rows,
    visit,
)
from tests.playground.photos import UPRIGHT_SIZE, awkward_photo, upright

LABELS = [item["label"] for item in OBJECTS]


@pytest.mark.parametrize("kind", ["WEBP", "HEIF", "TIFF"])
def test_any_photo_shows_upright_and_gets_the_upright_answer(page, server, http, tmp_path, kind):
    (file := tmp_path / f"photo.{kind}").write_bytes(awkward_photo(kind))
    visit(page, server)
    choose(page, file)
    shown = "image => image.decode().then(() => [image.naturalWidth, image.naturalHeight])"
    assert page.locator(".photo").evaluate(shown) == UPRIGHT_SIZE
    draw(page, "person", [20, 15, 365, 505], width=400)
    draw(page, "jacket", [20, 150, 365, 505], width=400)
    answered(page)
    found = scores(json.loads(download(page, "Answer as JSON").read_text()))
    expected = scores(answer(http, request_of(page), encoded(upright())))
    assert found[0, "wear", 1] == pytest.approx(expected[0, "wear", 1], abs=0.05)


def test_a_large_photo_is_uploaded_once_and_may_be_chosen_again(page, proxy, tmp_path):
    (file := tmp_path / "large.bmp").write_bytes(encoded(picture().resize((2400, 2400)), "BMP"))
    visit(page, proxy)
    choose(page, file)
    proxy.posts.clear()
    draw(page, "person", [100, 100, 1700, 2300], width=2400)
    answered(page)
    assert 0 < max(size for _, size in proxy.posts) < file.stat().st_size / 20
    page.get_by_label("Model", exact=True).select_option("spatial")
    answered(page)
    assert proxy.posts[-1][1] < 1000
    assert page.locator("#file").input_value() == ""
    choose(page, file)


def test_photos_are_dropped_several_at_once(page, server):
    visit(page, server)
    page.evaluate(
        """async () => {
            const photo = await (await fetch("playground/example.jpg")).blob();
            const dataTransfer = new DataTransfer();
            for (const name of ["a.jpg", "b.jpg"]) dataTransfer.items.add(new File([photo], name));
            dispatchEvent(new DragEvent("drop", { dataTransfer }));
        }"""
    )
    expect(page.locator(".thumbnail[aria-current=true]")).to_have_attribute("title", "b.jpg")
    expect(page.locator(".thumbnail img")).to_have_count(3)


def test_a_file_that_is_no_photo_is_refused_and_changes_nothing(page, server, tmp_path):
    (file := tmp_path / "notes.jpg").write_text("no photo")
    visit(page, server)
    page.locator("#file").set_input_files(file)
    expect(page.get_by_role("alert")).to_contain_text("notes.jpg")
    expect(page.get_by_role("alert")).to_contain_text("not an image")
    assert labels(page) == LABELS


def test_work_outlasts_a_paste_the_example_a_removal_and_a_reload(page, server):
    visit(page, server)
    button(page, "True").first.click()
    page.get_by_label("Label of box 4").fill("badge")
    paste(page, PHOTO)
    draw(page, "rocket", [380, 40, 470, 280])
    button(page, "Remove this photo").click()
    button(page, "Undo").click()
    button(page, "Example").click()
    expect(page.locator(".thumbnail img")).to_have_count(3)
    page.get_by_label("Predicates").fill("near")

    page.reload()
    expect(rows(page).first).to_contain_text("near")
    assert labels(page) == LABELS
    page.locator(".thumbnail").nth(1).click()
    assert labels(page) == ["rocket"]
    page.locator(".thumbnail").first.click()
    assert labels(page) == [*LABELS[:3], "badge"]
    expect(page.locator("#marks li")).to_have_text(["person wear jacket"])


def test_two_tabs_keep_each_others_work(page, server):
    visit(page, server)
    visit(other := page.context.new_page(), server)
    paste(other, PHOTO)
    expect(page.locator(".thumbnail img")).to_have_count(2)
    page.get_by_label("Label of box 4").fill("badge")
    other.locator(".thumbnail").first.click()
    expect(other.get_by_label("Label of box 4")).to_have_value("badge")
    expect(other.locator(".thumbnail img")).to_have_count(2)


def test_a_removed_photo_leaves_the_browser(page, server):
    stored = """async () => {
        const { createStore, keys } = await import("./playground/vendor/idb-keyval.js");
        return (await keys(createStore("relatum", "photos"))).length;
    }"""
    visit(page, server)
    assert page.evaluate(stored) == 1
    button(page, "Remove this photo").click()
    page.reload()
    expect(page.get_by_text("Drop or paste a photo")).to_be_visible()
    assert page.evaluate(stored) == 0


def test_with_no_storage_it_works_and_warns(page, server):
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full'); }")
    visit(page, server)
    expect(page.get_by_role("alert")).to_contain_text("can't keep your work")

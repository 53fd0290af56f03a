"""The parts of the playground that rest on the browser, again in real Firefox."""

import json
import zipfile

import pytest

from relatum.errors import DeviceError, Overloaded
from tests.helpers import wait_for
from tests.playground.firefox import CONTROL, ENTER, launched
from tests.playground.photos import UPRIGHT_SIZE, awkward_photo
from tests.servers import serving

LOGO = '[aria-label="Label of box 4"]'


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    return tmp_path_factory.mktemp("downloads")


@pytest.fixture(scope="module")
def firefox(tmp_path_factory, downloads):
    with launched(tmp_path_factory.mktemp("profile"), downloads) as firefox:
        yield firefox


@pytest.fixture
def tab(firefox):
    with firefox.tab() as tab:
        yield tab


def visit(tab, server):
    tab.visit(server.url)
    tab.wait_for(".answer.fresh .row", "person wear jacket")


def test_a_photo_is_opened_boxed_marked_kept_and_exported(tab, server, tmp_path, downloads):
    (file := tmp_path / "photo.webp").write_bytes(awkward_photo("WEBP"))
    visit(tab, server)
    tab.choose(file)
    tab.wait_for('[aria-current="true"] [alt="photo.webp"]')
    for label, top in (("person", 0.05), ("jacket", 0.3), ("mistake", 0.6)):
        tab.type("b")
        tab.drag((tab.point(".photo", 0.05, top), tab.point(".photo", 0.9, 0.98)))
        tab.type(label + ENTER)
    tab.type("zz", holding=CONTROL)
    tab.wait_for(".answer.fresh .row", "person wear jacket")
    tab.click(".row .true")
    tab.wait_for(".attention")

    visit(tab, server)
    tab.click("header .primary")
    tab.wait_for("pre", "./photo.webp")
    tab.click("dialog .line:last-of-type button")
    wait_for(lambda: zipfile.is_zipfile(downloads / "scenes.zip"))
    scene = json.loads(zipfile.ZipFile(downloads / "scenes.zip").read("scenes.jsonl"))
    assert scene["image_size"] == UPRIGHT_SIZE
    assert scene["objects"] == [
        {"label": "person", "box": pytest.approx([20, 26, 360, 502], abs=2)},
        {"label": "jacket", "box": pytest.approx([20, 154, 360, 502], abs=2)},
    ]
    assert scene["relationships"] == [{"subject": 0, "predicate": "wear", "object": 1}]


def test_fingers_move_a_box_and_pinch(tab, server):
    visit(tab, server)
    tab.drag([tab.point(".photo", 0.33, 0.76)] * 2, kind="touch")
    tab.wait_for(".object.selected", "logo")
    x, y = tab.point(".selected .box")
    tab.drag(((x, y), (x + 40, y - 60)), kind="touch")
    assert tab.point(".selected .box") == pytest.approx((x + 40, y - 60), abs=2)
    x, y = tab.point(".photo", 0.5, 0.2)
    tab.drag(((x - 40, y), (x - 80, y)), ((x + 40, y), (x + 80, y)), kind="touch")
    tab.wait_for("#zoom", "200%")
    assert tab.read("#objects li") == [""] * 4


def test_a_failed_or_busy_server_leaves_the_old_answer(tab, proxy):
    visit(tab, proxy)
    proxy.error = DeviceError("The inference device has failed.")
    tab.click(LOGO)
    tab.type("s")
    tab.wait_for(".alert", "The inference device has failed.")
    proxy.error = Overloaded("The queue is full.")
    tab.click(".alert button")
    tab.wait_for(".alert", "The server is busy")
    assert tab.read(".answer .status") == ["Old answer"]
    proxy.error = None
    tab.wait_for(".answer.fresh")


def test_a_wrong_key_and_a_stopped_server_are_named(tab):
    with serving("--only", "spatial", "--api-key", "sesame") as server:
        tab.visit(server.url)
        tab.wait_for(".alert", "needs an API key")
        tab.click(".alert button")
        tab.type("sesam" + ENTER)
        tab.wait_for("dialog", "That key is wrong.")
        tab.type("e" + ENTER)
        tab.wait_for(".answer.fresh")
    tab.click(LOGO)
    tab.type("s")
    tab.wait_for(".alert", "The server can't be reached")
    assert tab.read(".answer .status") == ["Old answer"]

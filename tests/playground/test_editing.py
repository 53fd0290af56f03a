"""Drawing and mending boxes, with a mouse, the keyboard, fingers and the detector."""

import pytest
from playwright.sync_api import expect

from tests.helpers import OBJECTS, wait_for
from tests.playground.chromium import (
    answered,
    boxes,
    button,
    drag,
    labels,
    middle,
    point,
    request_of,
    visit,
)

BOXES = [item["box"] for item in OBJECTS]


def near(box):
    return pytest.approx(box, abs=3)


def test_a_box_is_drawn_named_moved_and_resized_and_each_step_is_undone(page, server):
    visit(page, server)
    drag(page, point(page, 380, 40), point(page, 470, 280))
    page.keyboard.type("rocket\n")
    drag(page, point(page, 420, 100), point(page, 400, 120))
    drag(page, middle(page.locator(".handle.se")), point(page, 504, 324))
    assert request_of(page)["objects"][4] == {"label": "rocket", "box": near([360, 60, 500, 320])}

    for _ in range(2):
        page.keyboard.press("Control+z")
    assert boxes(page)[4] == near([380, 40, 470, 280])
    button(page, "Undo").click()
    assert labels(page)[4] == ""
    button(page, "Undo").click()
    assert len(labels(page)) == 4
    button(page, "Redo").click()
    page.keyboard.press("Control+Shift+z")
    assert labels(page)[4] == "rocket"


def test_a_tiny_box_stays_with_its_label_beside_it_and_zoom_keeps_the_point(page, server):
    visit(page, server)
    x, y = map(round, point(page, 440, 120))
    drag(page, (x, y), (x + 3, y + 3))
    page.keyboard.type("dot\n")
    box, tag = (page.locator(f".selected .{part}").bounding_box() for part in ("box", "tag"))
    assert tag["y"] + tag["height"] <= box["y"] + 0.1

    page.keyboard.press("Escape")
    page.keyboard.press("l")
    expect(page.locator(".tag, .caption")).to_have_count(0)
    for _ in range(2):
        button(page, "Zoom in").click()
    x, y = map(round, point(page, 300, 200))
    page.mouse.move(x, y)
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    expect(page.locator("#zoom")).to_have_text("304%")
    assert point(page, 300, 200) == near((x, y))
    drag(page, (x, y), point(page, 304, 206))
    assert boxes(page)[4:] == [
        near([440, 120, 443, 123]),
        pytest.approx([300, 200, 304, 206], abs=1),
    ]


def test_the_keyboard_alone_edits_and_marks(page, server):
    visit(page, server)

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)

    press("[", "ArrowRight", "Shift+ArrowDown", "Alt+ArrowUp", "[", "Delete", "n")
    page.keyboard.type("collar\n")
    press("Enter")
    page.keyboard.type("ring\n")
    answered(page)
    press("a", "t", "ArrowDown", "f")
    expect(page.locator("#marks li .true, #marks li .false")).to_have_class(["true", "false"])
    press("?")
    expect(page.get_by_role("dialog")).to_contain_text("Rename the box")
    press("Escape")
    assert request_of(page)["objects"][2:] == [
        {"label": "logo", "box": [141, 347, 218, 432]},
        {"label": "ring", "box": [192, 192, 320, 320]},
    ]


def touch(page, *paths):
    """Move a finger along each `(start, end)`, all at once."""
    screen = page.context.new_cdp_session(page)
    for step in range(7):
        fingers = [
            {"id": finger, "x": x0 + (x1 - x0) * step / 6, "y": y0 + (y1 - y0) * step / 6}
            for finger, ((x0, y0), (x1, y1)) in enumerate(paths)
        ]
        kind = "touchMove" if step else "touchStart"
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": fingers})
    screen.send("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})


def test_a_finger_selects_moves_resizes_and_draws(phone, server):
    visit(phone, server)
    assert phone.evaluate("document.documentElement.scrollWidth") == 360
    phone.touchscreen.tap(*point(phone, 170, 390))
    expect(phone.locator(".object.selected")).to_have_text("logo")
    touch(phone, (point(phone, 170, 390), point(phone, 120, 290)))
    # This corner is the one beside the label.
    touch(phone, (point(phone, 80, 245), point(phone, 50, 205)))
    phone.keyboard.press("b")
    touch(phone, (point(phone, 380, 40), point(phone, 470, 280)))
    expect(phone.get_by_label("Label", exact=True)).to_be_focused()
    assert phone.evaluate("scrollY") == 0
    assert boxes(phone) == [*BOXES[:3], near([53, 208, 160, 325]), near([380, 40, 470, 280])]


def test_a_pinch_only_zooms_and_a_swipe_only_scrolls(phone, server):
    visit(phone, server)
    button(phone, "Draw").tap()
    touch(phone, ((150, 250), (110, 250)), ((230, 250), (270, 250)))
    expect(phone.locator("#zoom")).to_have_text("200%")
    phone.keyboard.press("Escape")
    left = point(phone, 0, 0)[0]
    touch(phone, ((250, 150), (290, 150)))
    assert point(phone, 0, 0)[0] == pytest.approx(left + 40, abs=10)

    phone.keyboard.press("0")
    touch(phone, ((320, 300), (320, 150)))
    wait_for(lambda: phone.evaluate("scrollY") > 50)
    assert phone.evaluate("visualViewport.scale") == 1
    expect(button(phone, "Undo")).to_be_disabled()


def test_detections_join_the_boxes_under_a_threshold_and_a_mended_one_is_certain(
    page, detector_server
):
    visit(page, detector_server)
    button(page, "Remove box 1").click()
    button(page, "Detect").click()
    expect(page.locator("#below summary")).to_contain_text("below the threshold")
    sure = request_of(page)["objects"]
    assert sure[:3] == OBJECTS[1:]
    assert sure[3]["label"] == "person"
    assert min(item["score"] for item in sure[3:]) >= 0.7

    page.get_by_label("Threshold").fill("0.05")
    expect(page.locator("#below")).to_have_count(0)
    assert min(item["score"] for item in request_of(page)["objects"][3:]) < 0.7

    page.get_by_label("Label of box 4", exact=True).focus()
    page.keyboard.press("Escape")
    page.keyboard.press("Shift+ArrowLeft")
    page.get_by_label("Threshold").fill("1")
    assert [sorted(item) for item in request_of(page)["objects"]] == [["box", "label"]] * 4
    for _ in range(4):
        button(page, "Undo").click()
    assert labels(page) == ["jacket", "helmet", "logo"]

    page.get_by_label("Labels to detect").fill("person")
    page.keyboard.press("Enter")
    expect(page.get_by_label("Threshold")).to_be_visible()
    assert set(labels(page)[3:]) == {"person"}


def test_without_a_detector_it_says_how_to_have_one(page, server):
    visit(page, server)
    expect(page.locator("#objects")).to_contain_text("--detector")

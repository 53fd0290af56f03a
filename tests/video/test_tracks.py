"""Tracks as trackers write them give the same boxes, or a message that names the cause."""

import random
from contextlib import closing

import numpy as np
import pytest
from PIL import Image

from relatum.contract import Object
from relatum.errors import FileError
from relatum.files.hints import Hints
from relatum.video.clip import open_clip
from relatum.video.tracker import Tracker
from relatum.video.tracks import Tracks
from tests.video.clips import NAMES, rows_of, write_clip, write_tracks

FIRST, SECOND = (20, 10, 100, 80), (100, 50, 100, 50)
BOTH = [(1, "person", [0.1, 0.1, 0.6, 0.9]), (2, "jacket", [0.5, 0.5, 1, 1])]
YOLO = "0 0.35 0.5 0.5 0.8{0} 1\n1 0.75 0.75 0.5 0.5{0} 2\n"


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    frames = [np.zeros((100, 200, 3), np.uint8)] * 10
    return open_clip(write_clip(tmp_path_factory.mktemp("a") / "gate.mp4", frames), None, 5)


def boxes_in(path, clip, size=None):
    """By frame, for those that have any."""
    (path.parent / "names.txt").write_text(NAMES)
    with closing(Tracks(path, clip, Hints(names=path.parent / "names.txt"), size)) as tracks:
        found = {frame.number: tracks.objects(frame.number) for frame in clip.frames()}
    return {
        number: [(item.id, item.label, np.round(item.box, 6).tolist()) for item in objects]
        for number, objects in found.items()
        if objects
    }


def test_rows_may_come_in_any_order_and_ignored_or_unseen_ones_are_left_out(tmp_path, clip):
    rows = rows_of(1, FIRST, [1, 2, 3, 7]) + rows_of(2, SECOND, [1, 2, 3, 7])
    rows += ["4,9,5,5,50,50,0,7,1\n", *rows_of(3, (-90, 5, 50, 50), [5]), "2,3,9,9,0,0,1,1,1\n"]
    rows[:2] = ['"1","1","20","10","100","80","1","1","1"\r\n', "2;1;20,0;10;100;80;1;1;1;;\n"]
    random.Random(0).shuffle(rows)
    assert boxes_in(write_tracks(tmp_path, rows), clip) == dict.fromkeys([1, 2, 3, 7], BOTH)


def test_frames_that_count_from_0_move_up_by_one(tmp_path, clip):
    path = write_tracks(tmp_path, rows_of(1, FIRST, [0, 1]), rows_of(2, SECOND, [0, 1]))
    assert boxes_in(path, clip) == {1: BOTH, 2: BOTH}


def test_two_classes_that_share_an_id_are_two_tracks(tmp_path, clip):
    path = write_tracks(tmp_path, rows_of(1, FIRST, [1]), rows_of(1, SECOND, [1], category=2))
    assert [name for name, *_ in boxes_in(path, clip)[1]] == ["person 1", "jacket 1"]


def test_tracks_from_a_larger_copy_are_refused_until_its_size_is_given(tmp_path, clip):
    doubled = ([2 * side for side in box] for box in (FIRST, SECOND))
    path = write_tracks(tmp_path, *(rows_of(n, box, [1]) for n, box in enumerate(doubled, 1)))
    with pytest.raises(FileError, match=r"reach to 400x200.* is 200x100.*--tracks-size"):
        boxes_in(path, clip)
    assert boxes_in(path, clip, (400, 200)) == {1: BOTH}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,1,20,10,100", "line 2: expected frame"),
        ("1,2,,10,100,80,1,1,1", "line 2: expected frame"),
        ("0 0.35 0.5 0.5 0.8 1", "line 2: expected frame"),
        ("1,2,20,10,100,80,98,1,1", "line 2: a confidence is from 0 to 1"),
        ("1,2,20,10,-5,80,1,1,1", "line 2: .* negative"),
        ("1,2,20,10,100,80,1,9,1", "line 2: class 9 is not among"),
        ("1,2,20,10,100,80,1,-1,-1,-1", "line 2 has no class"),
        ("1e30,2,20,10,100,80,1,1,1", "over 18 digits"),
    ],
)
def test_a_bad_row_is_named(tmp_path, clip, row, cause):
    with pytest.raises(FileError, match=cause):
        boxes_in(write_tracks(tmp_path, rows_of(1, FIRST, [1]), [row]), clip)


@pytest.mark.parametrize(
    ("name", "first", "score"),
    [("gate_{}.txt", 1, ""), ("gate_{}.txt", 1, " 0.9"), ("frame_{:06}.txt", 0, "")],
)
def test_yolo_files_are_numbered_by_their_names(tmp_path, clip, name, first, score):
    (folder := tmp_path / "labels").mkdir()
    for number in (0, 1, 9):
        (folder / name.format(first + number)).write_text(YOLO.format(score))
    if first:
        (folder / "yard_3.txt").write_text(YOLO.format(score))
    assert boxes_in(folder, clip) == dict.fromkeys([1, 2, 10], BOTH)


def test_a_lone_yolo_track_is_not_taken_for_a_confidence(tmp_path, clip):
    (folder := tmp_path / "labels").mkdir()
    (folder / "gate_1.txt").write_text(YOLO.format("").splitlines()[0])
    assert boxes_in(folder, clip) == {1: BOTH[:1]}


def test_a_folders_frames_find_their_boxes_by_name(tmp_path):
    (folder := tmp_path / "frames").mkdir()
    for number in (101, 102, 103):
        Image.new("RGB", (200, 100)).save(folder / f"{number}.png")
    (folder / "102.txt").write_text(YOLO.format(""))
    assert boxes_in(folder, open_clip(folder, None, 5)) == {2: BOTH}
    for frame in (102, 2):
        path = write_tracks(tmp_path, rows_of(1, FIRST, [frame]))
        assert boxes_in(path, open_clip(folder, None, 5)) == {frame: BOTH[:1]}


def test_the_tracker_follows_a_flickering_label_and_keeps_a_rider_off_a_horses_track():
    tracker, seen = Tracker(0.9, 0.75, 0.2), []
    for number in range(12):
        box = [0.02 * number, 0.2, 0.3 + 0.02 * number, 0.8]
        labels = [("car", "truck")[number % 2], "horse" if number < 6 else "person"]
        objects = [] if number == 3 else [Object(label=label, box=box) for label in labels]
        seen += [(item.label, item.id) for item in tracker.update(number / 5, objects)]
    assert set(seen) == {("car", 1), ("truck", 1), ("horse", 2), ("person", 3)}

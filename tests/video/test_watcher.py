"""From answers to events. A series of scores is written a character to a frame, five a second."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from supervision import Detections

from relatum.contract import Entity, Response, Triplet
from relatum.errors import InvalidRequest
from relatum.predictor import Predictor
from relatum.video import Watcher
from tests.helpers import OBJECTS

SCORES = {"#": 0.9, "+": 0.55, "-": 0.42, ".": 0.1}
"""The threshold is 0.5. At `_` the horse is lost, and at a space both are."""
BOX = [0, 0, 9, 9]
RIDING = [{"subject": "person", "predicate": "riding", "object": "horse"}]


@pytest.fixture(scope="module")
def spatial():
    with Predictor(only="spatial", device="cpu") as predictor:
        yield predictor


@pytest.fixture(scope="module")
def model(spatial):
    return spatial.describe()[0]


def answer_of(*triplets):
    ends = [Entity(index=index, label=None, box=BOX) for index in (0, 1)]
    found = [
        Triplet(subject=ends[s], predicate=p, object=ends[1 - s], score=x) for s, p, x in triplets
    ]
    return Response(id=None, model="", image_size=[9, 9], warnings=[], labels={}, triplets=found)


def frame_of(mark, label="man", horse=2):
    objects = [{"label": label, "box": BOX, "id": 7}, {"label": "horse", "box": BOX, "id": horse}]
    if mark in SCORES:
        return answer_of((0, "riding", SCORES[mark])), objects
    return None, objects[: mark == "_"]


def watch(model, frames, fps=5, find=RIDING, **options):
    watcher = Watcher(model, find, min_score=0.5, **options)
    frames = map(frame_of, frames) if isinstance(frames, str) else frames
    changes = [event for n, frame in enumerate(frames) for event in watcher.update(n / fps, *frame)]
    return [event for event in changes + watcher.close() if event.end is not None]


def spans(events, with_object=True):
    return [(event.start, event.end) for event in events if bool(event.object) == with_object]


@pytest.mark.parametrize(
    ("series", "riding", "without"),
    [
        ("##########", [(0, 2)], []),
        (".....+++++.....", [(1, 2)], [(0, 1), (2, 3)]),
        ("+++++___+++++", [(0, 2.6)], []),
        ("+++++   +++++", [(0, 2.6)], []),
        ("+++++...+++++", [(0, 2.6)], []),
        ("+++++_____+++++", [(0, 1), (2, 3)], [(1, 2)]),
        ("+++++     +++++", [(0, 1), (2, 3)], []),
        (".....#.....", [], [(0, 2.2)]),
        ("_____#_____", [], [(0, 2.2)]),
        (".#...+++++..#....", [(1, 2)], [(0, 1), (2, 3.4)]),
        ("+++----------+..", [(0, 2.8)], []),
        ("----------", [], [(0, 2)]),
        ("#__#__#__#__#", [(0, 2.6)], []),
        (".....   .....", [], [(0, 2.6)]),
        (".....        .", [], [(0, 1)]),
    ],
)
def test_events_keep_their_edges_and_outlast_brief_faults(model, series, riding, without):
    events = watch(model, series)
    assert (spans(events), spans(events, with_object=False)) == (riding, without)


@pytest.mark.parametrize("fps", [0.2, 1, 30])
def test_one_odd_frame_does_nothing_at_any_rate(model, fps):
    events = watch(model, "." * 40 + "#" + "." * 40 + "+" * 40 + "." + "+" * 40, fps)
    assert spans(events) == [(81 / fps, 162 / fps)]
    assert spans(events, with_object=False) == [(0, 81 / fps)]


def test_an_event_is_told_as_it_opens_and_again_as_it_closes(model):
    watcher = Watcher(model, RIDING, min_score=0.5)
    told = {n: watcher.update(n / 5, *frame_of(mark)) for n, mark in enumerate("+++#+.....")}
    assert {n: [*map(str, events)] for n, events in told.items() if events} == {
        2: ["man 7 riding horse 2 since 0:00.0"],
        9: ["man 7 riding horse 2 from 0:00.0 to 0:01.0", "man 7 not riding horse since 0:01.0"],
    }
    assert told[9][0].as_json() == {
        "subject": {"id": 7, "label": "man"},
        "predicate": "riding",
        "object": {"id": 2, "label": "horse"},
        **{"start": 0, "end": 1, "score": 0.9, "best_time": 0.6},
    }


def test_a_flickering_label_splits_nothing_and_the_commonest_is_given(model):
    (event,) = watch(model, [frame_of("+", label) for label in ["boy", "man", "statue", "man"] * 5])
    assert (event.subject.label, event.start, event.end) == ("man", 0, 4)


@pytest.mark.parametrize("horses", [range(10, 30), [-1] * 20, [None] * 20])
def test_a_rider_whose_horse_keeps_no_id_is_not_without_one(model, horses):
    assert watch(model, [frame_of("+", horse=horse) for horse in horses]) == []


def test_a_restatement_makes_no_second_event_though_it_is_sometimes_the_stronger(model):
    _, objects = frame_of("+")
    frames = [
        (
            answer_of(
                (0, "near", 0.7 + x), (1, "near", 0.7 - x), (0, "on", 0.9), (1, "under", 0.6)
            ),
            objects,
        )
        for x in [0.1] * 4 + [-0.1] * 16
    ]
    assert [str(event) for event in watch(model, frames, find=None)] == [
        "man 7 on horse 2 from 0:00.0 to 0:04.0",
        "man 7 near horse 2 from 0:00.0 to 0:04.0",
    ]
    assert len(watch(model, frames, find=None, distinct=False)) == 4


@given(
    runs=st.lists(st.tuples(st.sampled_from("#+-._ "), st.integers(1, 7)), max_size=25),
    fps=st.sampled_from([1, 5, 12]),
)
def test_events_are_well_formed_and_never_contradict_what_was_said(model, runs, fps):
    watcher, opened, closed, settled = Watcher(model, RIDING, min_score=0.5), [], [], -1
    series = "".join(mark * count for mark, count in runs)
    for number, mark in enumerate([*series, None]):
        for event in watcher.update(number / fps, *frame_of(mark)) if mark else watcher.close():
            (opened if event.end is None else closed).append(event)
            assert (event.start if event.end is None else event.end) >= settled - 0.001
        settled = watcher.settled
    assert sorted(event.start for event in opened) == sorted(event.start for event in closed)
    edges = [edge for span in sorted((e.start, e.end) for e in closed) for edge in span]
    assert edges == sorted(edges)
    assert all(event.start <= event.best_time < event.end for event in closed)


@pytest.mark.parametrize("find", [[{}], [{"predicate": "wearing"}, {"object": "helmet"}]])
def test_a_still_scene_gives_what_find_gives_for_its_photo(spatial, model, find):
    objects = [item | {"id": number} for number, item in enumerate(OBJECTS)]
    scene, watcher = (
        {"objects": objects, "image_size": [512, 512]},
        Watcher(model, find, distinct=False),
    )
    for number in range(6):
        watcher.update(number / 5, spatial.predict(scene | watcher.options), objects)
    events = watcher.close()
    still = spatial.predict(scene | {"find": find, "distinct": False, "top_k": 999})
    assert still.triplets
    assert {(e.subject.id, e.predicate, e.object.id) for e in events if e.object} == {
        (found.subject.id, found.predicate, found.object.id) for found in still.triplets
    }
    assert sorted(e.subject.id for e in events if not e.object) == sorted(
        index for pattern in still.found for index in pattern.without
    )


def test_mistakes_are_named(model):
    watcher = Watcher(model)
    watcher.update(1, None, [])
    with pytest.raises(InvalidRequest, match="in order"):
        watcher.update(0.5, None, [])
    with pytest.raises(InvalidRequest, match="no tracker_id"):
        watcher.update(2, None, Detections(np.array([BOX])))
    with pytest.raises(InvalidRequest, match="that this answer is about"):
        watcher.update(3, answer_of((0, "on", 0.9)), [])

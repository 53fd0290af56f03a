"""The same labels come out of every tool's files."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from relatum.errors import FileError
from relatum.files.hints import Hints
from relatum.files.sources import scene_of
from tests.files.exports import (
    BOTH,
    DRINKING,
    HEIGHT,
    NAMES,
    WEARING,
    WIDTH,
    Thing,
    coco,
    fractions,
    read,
    scenes_in,
    things_in,
    voc,
    write,
    yolo,
)

NAME_LINES = "\n".join(NAMES)
SIZE = {"original_width": WIDTH, "original_height": HEIGHT}


def each(suffix, content, **others):
    return {name.replace(".jpg", suffix): content(things) for name, things in BOTH.items()} | others


def yolo_set(*row, **settings):
    return each(".txt", lambda things: yolo(things, *row, **settings)) | {"obj.names": NAME_LINES}


def labelme(kind, points):
    def content(things):
        pairs = (list(zip(points(t)[::2], points(t)[1::2], strict=True)) for t in things)
        shapes = zip(things, pairs, strict=True)
        return {"shapes": [{"label": t.label, "points": p, "shape_type": kind} for t, p in shapes]}

    return each(".json", content)


def ultralytics(corners):
    def row(thing):
        keys = (f"{axis}{n}" for n in range(1, 5) for axis in "xy")
        return {"name": thing.label, "box": dict(zip(keys, corners(thing), strict=False))}

    return each(".json", lambda things: list(map(row, things)))


def percent(thing):
    values = (100 * value for value in fractions(thing.xywh))
    return dict(zip(("x", "y", "width", "height"), values, strict=True))


def label_studio(results, url="/data/upload/3/0a1b2c3d-{}", key="annotations", size=SIZE):
    def task(name, things):
        made = [size | result for thing in things for result in results(thing)]
        return {"data": {"image": url.format(name)}, key: [{"result": made}]}

    return {"export.json": [task(*item) for item in BOTH.items()]}


def cvat(shape):
    images = "".join(
        f'<image name="{name}" width="{WIDTH}" height="{HEIGHT}"><tag label="sunny"/>'
        + "".join(shape(thing).replace(" ", f' label="{thing.label}" ', 1) for thing in things)
        + "</image>"
        for name, things in BOTH.items()
    )
    return {"annotations.xml": f"<annotations><version>1.1</version>{images}</annotations>"}


def panoptic():
    content = coco(BOTH)
    content["annotations"] = [
        {"image_id": n, "segments_info": [a for a in content["annotations"] if a["image_id"] == n]}
        for n in (1, 2)
    ]
    return content


def lvis():
    content = coco(BOTH)
    for image in content["images"]:
        image["coco_url"] = f"http://photos.invalid/train2017/{image.pop('file_name')}"
    return content


def skeleton(box, points, seen):
    return [value for _ in range(points) for value in (*box[:2], seen)]


CVAT_BOX = '<box xtl="{}" ytl="{}" xbr="{}" ybr="{}"/>'
FORMATS = {
    "YOLO": yolo_set(),
    "YOLO with scores": yolo_set(lambda t, box, n: [t.number, *box, 0.9]),
    "YOLO with scores first": yolo_set(lambda t, box, n: [t.number, 0.97, *box]),
    "YOLO with tracks": yolo_set(lambda t, box, n: [t.number, *box, n]),
    "YOLO with scores and tracks": yolo_set(lambda t, box, n: [t.number, *box, 0.9, n + 6]),
    "YOLO with some tracks": yolo_set(lambda t, box, n: [t.number, *box, 0.9, *[5] * (n - 1)]),
    "YOLO outlines": yolo_set(lambda t, box, n: [t.number, *fractions(t.diamond * n)]),
    "YOLO outlines among boxes": yolo_set(
        lambda t, box, n: [t.number, *(box if n == 1 else fractions(t.diamond))]
    ),
    "YOLO outlines with scores and tracks": yolo_set(
        lambda t, box, n: [t.number, *fractions(t.diamond * n), 0.9, n]
    ),
    "YOLO turned boxes": yolo_set(lambda t, box, n: [t.number, *fractions(t.diamond), 0.9]),
    "YOLO keypoints": yolo_set(lambda t, box, n: [t.number, *box, *skeleton(box, 4, n)]),
    "YOLO found keypoints": yolo_set(lambda t, b, n: [t.number, *b, *skeleton(b, 17, 0.8), 0.9]),
    "YOLO flat keypoints": yolo_set(lambda t, box, n: [t.number, *box, *box[:2] * 2])
    | {"data.yaml": f"kpt_shape: [2, 2]\nnames: {NAMES}"},
    "YOLO with commas": yolo_set(separator=", "),
    "YOLO with decimal commas": yolo_set(
        lambda t, box, n: [t.number, *(str(value).replace(".", ",") for value in box)]
    ),
    "YOLO from NumPy": yolo_set(lambda t, box, n: [f"{value:e}" for value in (t.number, *box)]),
    "YOLO with numbered names": yolo_set()
    | {"obj.names": "".join(f"{n}: {name}\n" for n, name in enumerate(NAMES))},
    "VOC": each(".xml", voc),
    "VOC in Shift JIS": each(
        ".xml",
        lambda t: f'<?xml version="1.0" encoding="Shift_JIS"?><!--写真-->{voc(t)}'.encode("sjis"),
    ),
    "COCO": {"labels.json": coco(BOTH)},
    "COCO outlines": {"labels.json": coco(BOTH, lambda t: {"segmentation": [t.diamond]})},
    "COCO masks": {"labels.json": coco(BOTH, lambda t: {"segmentation": t.runs(), "bbox": []})},
    "COCO from another computer": {
        "labels.json": coco({f"C:\\Users\\me\\{name.upper()}": t for name, t in BOTH.items()})
    },
    "COCO panoptic": {"labels.json": panoptic()},
    "LVIS": {"labels.json": lvis()},
    "LabelMe": labelme("rectangle", lambda t: [t.right, t.top, t.left, t.bottom]),
    "LabelMe outlines": labelme("polygon", lambda t: t.diamond),
    "Ultralytics": ultralytics(lambda t: t.xyxy),
    "Ultralytics turned fractions": ultralytics(lambda t: fractions(t.diamond)),
    "Label Studio": label_studio(
        lambda t: [{"value": percent(t) | {"rectanglelabels": [t.label]}}]
    ),
    "Label Studio with labels apart": label_studio(
        lambda t: [{"id": t.label, "value": v} for v in (percent(t), {"labels": [t.label]})],
        "/data/local-files/?d=my%20photos/{}",
        "predictions",
        size={},
    ),
    "Label Studio JSON-MIN": {
        "export.json": [
            {
                "annotation_id": 1,
                "image": name,
                "label": [SIZE | percent(t) | {"rectanglelabels": [t.label]} for t in things],
            }
            for name, things in BOTH.items()
        ]
    },
    "CVAT": cvat(lambda t: CVAT_BOX.format(*t.xyxy)),
    "CVAT outlines": cvat(
        lambda t: '<polygon points="{},{};{},{};{},{};{},{}"/>'.format(*t.diamond)
    ),
    "CVAT masks": cvat(
        lambda t: '<mask left="{}" top="{}" width="{}" height="{}"/>'.format(*t.xywh)
    ),
    "CVAT turned ellipses": cvat(
        lambda t: '<ellipse rotation="90" cx="{}" cy="{}" ry="{}" rx="{}"/>'.format(
            *t.cxcywh[:2], *(side / 2 for side in t.xywh[2:])
        )
    ),
    "CVAT video": {
        "annotations.xml": "<annotations>{}</annotations>".format(
            "".join(
                f'<track id="{t.number}" label="{t.label}">'
                + CVAT_BOX.format(*t.xyxy).replace(" ", f' frame="{n}" outside="0" ', 1)
                + CVAT_BOX.format(*t.xyxy).replace(" ", f' frame="{n + 1}" outside="1" ', 1)
                + "</track>"
                for n, things in enumerate(BOTH.values())
                for t in things
            )
        )
    },
    "MOT": {
        "gt/labels.txt": NAME_LINES,
        "gt/gt.txt": "".join(
            "{},7,{},{},{},{},{},{},1\n".format(frame, *t.xywh, counts, t.number + 1)
            for frame, things in enumerate(BOTH.values(), 1)
            for t in things
            for counts in (1, 0)
        ),
    },
    "Create ML": {
        "labels.json": [
            {
                "image": name,
                "annotations": [
                    {"label": t.label, "coordinates": dict(zip(percent(t), t.cxcywh, strict=True))}
                    for t in things
                ],
            }
            for name, things in BOTH.items()
        ]
    },
    "CSV": {
        "labels.csv": "filename,class,xmin,ymin,xmax,ymax\n"
        + "".join(
            "{},{},{},{},{},{}\n".format(name, t.label, *t.xyxy)
            for name, things in BOTH.items()
            for t in things
        )
    },
    "Relatum": each(".json", lambda things: [{"label": t.label, "box": t.xyxy} for t in things]),
}


def from_windows(content):
    if isinstance(content, bytes):
        return content
    text = content if isinstance(content, str) else json.dumps(content, indent=1)
    return text.replace("\n", "\r\n").encode("utf-8-sig")


@pytest.mark.parametrize("save", [lambda content: content, from_windows], ids=["clean", "Windows"])
@pytest.mark.parametrize("name", FORMATS)
def test_a_folder_is_read(tmp_path, name, save):
    files = {path: save(content) for path, content in FORMATS[name].items()}
    assert read(write(tmp_path, files | {"photos": BOTH})) == BOTH


@pytest.mark.parametrize("name", FORMATS)
def test_one_photo_is_read_from_its_file(tmp_path, name):
    files = FORMATS[name]
    own = next((path for path in files if path.startswith("b.")), list(files)[-1])
    write(tmp_path, files | {"photos": BOTH})
    assert things_in(scene_of(tmp_path / "b.jpg", tmp_path / own)) == DRINKING


things = st.builds(
    lambda label, x, y, width, height: Thing(label, x, y, x + width, y + height),
    *(st.sampled_from(NAMES), st.integers(0, 99), st.integers(0, 49)),
    *(st.integers(2, 100), st.integers(2, 50)),
)


@given(st.lists(things, min_size=1, max_size=5), st.floats(0.01, 1), st.booleans(), st.booleans())
def test_a_yolo_row_is_never_misread(tmp_path_factory, some, score, is_outline, is_tracked):
    def row(thing, box, place):
        shape = fractions(thing.diamond) if is_outline else box
        return [thing.number, *shape, round(score, 3), *[place + 2] * is_tracked]

    files = {"a.txt": yolo(some, row), "classes.txt": NAME_LINES, "photos": ["a.jpg"]}
    (scene,) = scenes_in(write(tmp_path_factory.getbasetemp() / "rows", files))
    assert things_in(scene) == some
    assert {item["score"] for item in scene.fields["objects"]} == {round(score, 3)}
    assert all(("id" in item) == is_tracked for item in scene.fields["objects"])


@pytest.mark.parametrize(
    ("row", "refusal", "hints"),
    [
        (lambda t, box, n: [t.number + 1, *box], "--class-ids from-1", {"class_ids": "from-1"}),
        (lambda t, box, n: [t.number, *box, 80 + n], "divide them by 100", {"columns": "box"}),
        (
            lambda t, box, n: [t.number, *box, *skeleton(box, 2, 0.9)],
            "outlines, or boxes with keypoints",
            {"columns": "keypoints"},
        ),
        (
            lambda t, box, n: [t.number, 0.97 if t.label == "hat" else 0.5, *box],
            "--columns score-box",
            {"columns": "score-box"},
        ),
    ],
)
def test_yolo_rows_that_could_be_two_things_wait_for_an_option(tmp_path, row, refusal, hints):
    write(tmp_path, yolo_set(row) | {"photos": BOTH})
    with pytest.raises(FileError, match=refusal):
        read(tmp_path)
    assert read(tmp_path, **hints) == BOTH


def results(ids):
    return [
        {"image_id": 42, "category_id": ids[thing.label], "bbox": thing.xywh, "score": 0.5}
        for thing in WEARING + DRINKING
    ]


EIGHTY = ["person", *(f"thing {n}" for n in range(76)), "hat", "table", "cup"]


@pytest.mark.parametrize(
    ("ids", "name", "content"),
    [
        ((0, 1, 2, 3), "names.txt", NAME_LINES),
        ((1, 2, 3, 4), "data.yaml", f"names: {dict(enumerate(NAMES))}"),
        ((1, 2, 3, 4), "names.txt", f"__background__\n{NAME_LINES}\nspare"),
        ((1, 88, 89, 90), "coco.names", "\n".join(EIGHTY)),
        ((1, 2, 3, 4), "truth.json", coco({}) | {"images": [{"id": 42, "file_name": "042.jpg"}]}),
    ],
    ids=["from 0", "from 1", "background", "COCO's", "categories"],
)
def test_results_get_the_names_that_their_ids_allow(tmp_path, ids, name, content):
    rows = results(dict(zip(NAMES, ids, strict=True)))
    write(tmp_path, {"found.json": rows, name: content, "photos": ["042.jpg"]})
    assert read(tmp_path, "found.json", names=name) == {"042.jpg": WEARING + DRINKING}


def test_results_whose_ids_settle_nothing_are_refused(tmp_path):
    rows = results({name: n for n, name in enumerate(NAMES, 1)})
    files = {"found.json": rows, "long.txt": f"{NAME_LINES}\nspare", "short.txt": "person"}
    write(tmp_path, files | {"photos": ["042.jpg"]})
    for names, cause in (("long.txt", "from-1 if 1 is 'person'"), ("short.txt", "don't fit")):
        with pytest.raises(FileError, match=cause):
            read(tmp_path, "found.json", names=names)
    found = read(tmp_path, "found.json", names="long.txt", class_ids="from-1")
    assert found == {"042.jpg": WEARING + DRINKING}


@pytest.mark.parametrize(
    ("extra", "code"), [({"bbox": [0, 0, 9, 9], "iscrowd": 1}, "crowd"), ({"bbox": []}, "no_box")]
)
def test_what_is_no_object_is_left_out_with_a_warning(tmp_path, extra, code):
    content = coco(BOTH)
    content["annotations"].append({"image_id": 2, "category_id": 1} | extra)
    _, scene = scenes_in(write(tmp_path, {"labels.json": content, "photos": BOTH}))
    assert (things_in(scene), [notice.code for notice in scene.warnings]) == (DRINKING, [code])


@pytest.mark.parametrize(
    ("annotation", "cause"),
    [
        ({"image_id": 2, "category_id": 9, "bbox": [0, 0, 9, 9]}, "no class has the id 9"),
        ({"image_id": 2, "category_id": 1, "bbox": [0, 0, 9]}, "3 numbers"),
        ({"image_id": 2, "category_id": 1, "bbox": [0, 0, 9, "wide"]}, "bbox[3]"),
        ({"image_id": 2, "category_id": 1, "segmentation": {"size": [0, 0]}}, "size"),
        ({"image_id": 7, "category_id": 1, "bbox": [0, 0, 9, 9]}, "not among the images"),
        (None, "not among the images"),
    ],
)
def test_one_bad_annotation_fails_one_scene(tmp_path, annotation, cause):
    content = coco(BOTH)
    content["annotations"].insert(0, annotation)
    found = read(write(tmp_path, {"labels.json": content, "photos": BOTH}), "labels.json")
    (fault,) = (value for value in found.values() if isinstance(value, str))
    assert cause in fault
    assert found["a.jpg"] == WEARING


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.txt", "0 .5 .5 .2 .2\n9 .5 .5 .2 .2", "line 2: class 9"),
        ("a.txt", "0 100 100 20 20", "not pixels"),
        ("a.txt", "0 .5 .5 nan .2", "line 1: expected five numbers"),
        ("a.txt", "0 .5 .5 .2 .2 87.5", "confidence"),
        ("a.txt", "0 .5 .5 .2 .2".encode("utf-16"), "UTF-8"),
        ("a.xml", "<annotation><object>", "not XML"),
        ("a.xml", voc(WEARING).replace("<xmin>20</xmin>", ""), "xmin is missing"),
        ("a.json", '{"objects": [\n{,', "line 2"),
        ("a.json", {"weather": "fine"}, "no format"),
        ("a.json", results(dict.fromkeys(NAMES, 1)), "--names"),
    ],
)
def test_a_bad_file_is_reported_with_its_cause(tmp_path, name, content, cause):
    write(tmp_path, {name: content, "classes.txt": NAME_LINES})
    with pytest.raises(FileError, match=cause):
        scene_of(tmp_path / "a.jpg", tmp_path / name, Hints())


def test_a_turned_label_studio_box_swings_about_its_corner(tmp_path):
    value = {"x": 50, "y": 20, "width": 20, "height": 10, "rotation": 90, "labels": ["hat"]}
    write(tmp_path, label_studio(lambda _: [{"value": value}]) | {"photos": BOTH})
    assert read(tmp_path)["a.jpg"][0] == Thing("hat", 90, 20, 100, 60)


def test_labelme_joins_a_groups_parts_and_finds_a_circles_box(tmp_path):
    shapes = [
        {"label": "table", "points": [[10, 10], [20, 20]], "group_id": 1},
        {"label": "table", "points": [[40, 10], [50, 30]], "group_id": 1},
        {"label": "cup", "points": [[50, 50], [53, 54]], "shape_type": "circle", "group_id": 1},
    ]
    found = read(write(tmp_path, {"a.json": {"shapes": shapes}, "photos": ["a.jpg"]}))
    assert found == {"a.jpg": [Thing("table", 10, 10, 50, 30), Thing("cup", 45, 45, 55, 55)]}

"""Each photo gets its own labels, and no other's, however a data set is laid out."""

import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from relatum.errors import FileError
from tests.files.exports import (
    DRINKING,
    NAMES,
    WEARING,
    Thing,
    coco,
    read,
    scenes_in,
    voc,
    write,
    yolo,
)

YAML = f"names: {NAMES}\n"
LISTED = f"train: ../train/images\nval: ../valid/images\n{YAML}"
NOTES = {"README.roboflow.txt": "Hats - v1\n", "notes.json": {"categories": []}, "log.txt": "1 2"}
NOTES |= {"results.json": '{"id": 1}\n{"id": 2}\n'}
WRITERS = {".txt": yolo, ".xml": voc}
PER_PHOTO = {
    "Roboflow": ("{}/images/1.jpg", "{}/labels/1.txt"),
    "Ultralytics": ("images/{}/1.jpg", "labels/{}/1.txt"),
    "CVAT": ("obj_{}_data/1.PNG", "obj_{}_data/1.txt"),
    "Pascal VOC": ("{}/JPEGImages/1.jpg", "{}/Annotations/1.xml"),
    "joined names": ("{}_images/1.jfif", "labels_{}/1.txt"),
    "unusual folders": ("shots/{}/1.mpo", "boxes/{}/1.xml"),
    "unequal depths": ("raw/2024/{}/1.hif", "labels/{}/1.txt"),
    "whole names": ("{}/1.jpg", "{}/1.jpg.txt"),
    "named like a list": ("{}/test.jpg", "{}/test.txt"),
    "named like the classes": ("{}/images/labels.jpg", "{}/labels/labels.txt"),
    "other case": ("images/{}/IMG_1.JPG", "labels/{}/img_1.txt"),
    "other accents": ("images/{}/cafe\u0301.jpg", "labels/{}/caf\u00e9.txt"),
}


@pytest.mark.parametrize("parts", [("train", "valid", "test"), ("cam1", "cam2", "cam3")])
@pytest.mark.parametrize("name", PER_PHOTO)
def test_a_name_that_repeats_stays_in_its_part_of_the_set(tmp_path, name, parts):
    photo, labels = PER_PHOTO[name]
    expected = dict(zip(map(photo.format, parts), (WEARING, DRINKING, []), strict=True))
    files = {labels.format(p): WRITERS[labels[-4:]](expected[photo.format(p)]) for p in parts[:2]}
    write(tmp_path, files | NOTES | {"data.yaml": YAML, "photos": expected})
    assert read(tmp_path) == expected


@pytest.mark.parametrize(
    ("photo", "file", "listed"),
    [
        ("{}/1.jpg", "{}/_annotations.coco.json", "1.jpg"),
        ("images/{}/1.jpg", "annotations/instances_{}.json", "1.jpg"),
        ("{}2017/1.jpg", "annotations/instances_{}2017.json", "1.jpg"),
        ("images/{}/1.jpg", "annotations/{}.json", "images/{}/1.jpg"),
        ("images/{}/1.jpg", "export {}.json", "/home/me/set/{}/1.jpg"),
    ],
)
def test_each_splits_coco_file_finds_its_own_photos(tmp_path, photo, file, listed):
    splits = {"train": WEARING, "val": DRINKING}
    files = {file.format(s): coco({listed.format(s): things}) for s, things in splits.items()}
    write(tmp_path, files | NOTES | {"photos": map(photo.format, [*splits, "test"])})
    assert read(tmp_path) == {photo.format(split): things for split, things in splits.items()}
    assert read(tmp_path, file.format("val")) == {photo.format("val"): DRINKING}
    (tmp_path / photo.format("val")).unlink()
    found = [scene.photo for scene in scenes_in(tmp_path) if scene.photo and scene.photo.exists()]
    assert found == [tmp_path / photo.format("train")]


PARTS = ["train", "val", "sunday", "friday", "monday/cam 1", "tuesday/cam 1"]
places = st.sets(st.tuples(st.sampled_from(PARTS), st.integers(1, 3)), max_size=8)


@settings(max_examples=60)
@given(places, places, st.sampled_from(["Roboflow", "Ultralytics", "unequal depths"]))
def test_no_photo_takes_another_folders_labels(tmp_path_factory, pictured, labelled, layout):
    def things(part, number):
        return [Thing("hat", PARTS.index(part), number, 50, 50)]

    pictured, labelled = pictured | {("train", 9)}, labelled | {("train", 9)}
    photo, labels = (path.replace("/1.", "/{}.") for path in PER_PHOTO[layout])
    shutil.rmtree(folder := tmp_path_factory.getbasetemp() / "layouts", ignore_errors=True)
    files = {labels.format(*place): yolo(things(*place)) for place in labelled}
    write(folder, files | {"data.yaml": YAML, "photos": [photo.format(*p) for p in pictured]})
    found = read(folder)
    for place in pictured:
        assert found.pop(photo.format(*place)) == (things(*place) if place in labelled else [])
    assert found.keys() == {labels.format(*place) for place in labelled - pictured}


@pytest.mark.parametrize(
    ("source", "photos"), [("labels/train", "images"), ("labels", "images/train")]
)
def test_naming_one_split_keeps_to_it(tmp_path, source, photos):
    files = {"labels/train/1.txt": yolo(WEARING), "labels/val/1.txt": yolo(DRINKING)}
    write(
        tmp_path, files | {"data.yaml": YAML, "photos": ["images/train/1.jpg", "images/val/1.jpg"]}
    )
    found = read(tmp_path, source, photos=photos)
    assert found["images/train/1.jpg"] == WEARING
    assert not found.get("images/val/1.jpg")


def test_labels_from_anywhere_go_with_photos_whose_names_are_unique(tmp_path):
    files = {
        "runs/predict/labels/a.txt": yolo(WEARING),
        "runs/predict/labels/b.txt": yolo(DRINKING),
    }
    write(tmp_path, files | {"my.yaml": YAML, "photos": ["shots/a.jpg", "shots/more/b.jpg"]})
    found = read(tmp_path, "runs/predict/labels", photos="shots", names="my.yaml")
    assert found == {"shots/a.jpg": WEARING, "shots/more/b.jpg": DRINKING}


def test_labels_that_two_photos_could_own_go_to_neither(tmp_path):
    photos = ["images/train/1.jpg", "images/val/1.jpg"]
    found = read(write(tmp_path, {"labels/1.xml": voc(WEARING), "photos": photos}))
    assert all("could be its photo" in found[photo] for photo in photos)


def test_labels_that_match_no_photo_are_refused(tmp_path):
    write(tmp_path, {"labels/train/1.xml": voc(WEARING), "photos": ["images/test/1.jpg"]})
    with pytest.raises(FileError, match=r"None of the labels.*1\.xml"):
        read(tmp_path, "labels", photos="images/test")


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("export.json", '{"images": [', "not JSON"),
        ("_annotations.txt", "a", "no format"),
        ("gt/gt.txt", "frame,id\n1,1,5,5,9,9,1,1,1", "line 1"),
    ],
)
def test_labels_that_cannot_be_read_are_not_passed_over(tmp_path, name, content, cause):
    with pytest.raises(FileError, match=cause):
        read(write(tmp_path, {name: content, "photos": ["a.jpg"]}))


def test_a_damaged_label_file_fails_its_photo(tmp_path):
    files = {"a.xml": voc(WEARING), "b.xml": voc(DRINKING)[:50], "photos": ["a.jpg", "b.jpg"]}
    found = read(write(tmp_path, files))
    assert found["a.jpg"] == WEARING
    assert "not XML" in found["b.jpg"]


def test_masks_thumbnails_and_lists_are_neither_photos_nor_labels(tmp_path):
    photos = ["JPEGImages/1.jpg", "SegmentationClass/1.png", "__MACOSX/1.jpg", "JPEGImages/._1.jpg"]
    files = {"Annotations/1.xml": voc(WEARING), "ImageSets/Main/1.txt": "1 -1\n", "photos": photos}
    assert read(write(tmp_path, files)) == {"JPEGImages/1.jpg": WEARING}


def test_linked_folders_are_followed_once(tmp_path):
    write(tmp_path, {"set/a/1.xml": voc(WEARING), "far/2.xml": voc(DRINKING)})
    write(tmp_path, {"photos": ["set/a/1.jpg", "far/2.jpg"]})
    for name, target in {"b": "../far", "0 again": "a", "a/loop": "..", "up": ".."}.items():
        (tmp_path / "set" / name).symlink_to(target)
    assert read(tmp_path, "set") == {"set/a/1.jpg": WEARING, "set/b/2.jpg": DRINKING}


def test_two_formats_may_share_a_set_while_they_agree(tmp_path):
    files = {"a.txt": yolo(WEARING), "a.xml": voc(WEARING), "b.xml": voc(DRINKING)}
    files |= {"c.txt": yolo(WEARING), "c.xml": voc(DRINKING), "data.yaml": YAML}
    found = read(write(tmp_path, files | {"photos": ["a.jpg", "b.jpg", "c.jpg"]}))
    assert (found["a.jpg"], found["b.jpg"]) == (WEARING, DRINKING)
    assert "--format" in found["c.jpg"]
    assert read(tmp_path, format="voc")["c.jpg"] == DRINKING


def test_cocos_keypoints_give_way_to_its_instances(tmp_path):
    files = {
        "annotations/instances_val2017.json": coco({"1.jpg": WEARING}),
        "annotations/person_keypoints_val2017.json": coco({"1.jpg": WEARING[:1]}),
    }
    assert read(write(tmp_path, files | {"photos": ["val2017/1.jpg"]})) == {
        "val2017/1.jpg": WEARING
    }


def test_the_mot_benchmarks_hold_people_and_true_tracks_win(tmp_path):
    files = {"photos": [f"{clip}/img1/00000{n}.jpg" for clip in "ab" for n in (1, 2)]}
    for frame, clip in enumerate("ab", 1):
        files[f"{clip}/seqinfo.ini"] = "[Sequence]"
        files[f"{clip}/gt/gt.txt"] = f"{frame},4,20,20,40,70,1,1,1\n"
        files[f"{clip}/det/det.txt"] = "1,-1,5,5,9,9,0.5,-1,-1,-1\n"
    found = {photo: things for photo, things in read(write(tmp_path, files)).items() if things}
    assert found == dict.fromkeys(["a/img1/000001.jpg", "b/img1/000002.jpg"], WEARING[:1])


@pytest.mark.parametrize(
    ("folder", "names", "is_used"),
    [
        ("valid/labels", LISTED, True),
        ("monday/labels", YAML, True),
        ("monday/labels", LISTED, False),
        ("downloads/stables", YAML, False),
    ],
)
def test_names_from_above_are_used_only_if_they_are_the_sets_own(tmp_path, folder, names, is_used):
    files = {"data.yaml": names, f"{folder}/a.txt": yolo(WEARING), "photos": [f"{folder}/a.jpg"]}
    write(tmp_path, files)
    if is_used:
        assert read(tmp_path, folder) == {f"{folder}/a.jpg": WEARING}
    else:
        with pytest.raises(FileError, match="--names"):
            read(tmp_path, folder)


def test_each_set_in_a_folder_has_its_own_names_and_two_lists_must_agree(tmp_path):
    files = {"x/a.txt": yolo(WEARING), "x/data.yaml": YAML, "y/a.txt": yolo(WEARING)}
    write(tmp_path, files | {"y/classes.txt": "dog\nball", "photos": ["x/a.jpg", "y/a.jpg"]})
    assert [things[0].label for things in read(tmp_path).values()] == ["person", "dog"]
    with pytest.raises(FileError, match="different classes"):
        read(write(tmp_path, {"y/data.yaml": YAML}))

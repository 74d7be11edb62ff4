"""Folders as people keep them: splits, wrappers, masks, copies and clutter; YOLO, COCO and metadata files."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import SHARED, cli, needs_shared, picture, write_csv
from PIL import Image

import mmil
from mmil.data.datasets import read_data
from mmil.errors import InputError


def photos(*names):
    for name in names:
        picture(f"d/{name}", seed=list(name.encode()))


def mask(name, value=255):
    pixels = np.zeros((96, 112), np.uint8)
    pixels[10:40, 20:60] = value
    Path("d", name).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(f"d/{name}")


def read(path="d", **options):
    """Each bag as "label+label:split"."""
    catalog = read_data(Path(path), options)
    return {
        bag.name: "+".join(np.array(catalog.classes, object)[labels > 0]) + f":{bag.split}"
        for bag, labels in zip(catalog.bags, catalog.labels, strict=True)
    }


def folders(*names):
    for name in names:
        Path("d", name).mkdir(parents=True, exist_ok=True)
        Path("d", name, "1.jpg").touch()
    return [f"{name}/1.jpg" for name in names]


@pytest.mark.parametrize(
    "pattern",
    [
        "{train,test}/*", "{seg_train,seg_test}/*", "{Training Set,Test Set}/*", "{train2017,val2017}/*",
        "{trainset,testset}/*", "{TrainingData,ValidationData}/*", "{seg_train/seg_train,seg_test/seg_test}/*",
        "{train/images,valid/images}/*", "archive/pets/{train,test}/*", "*/{train,test}", "{train_,test_}*",
        "{1-train,2-eval}/*", "{pets_train,final_test}/*",
    ],
)  # fmt: skip
def test_splits_are_never_classes(pattern):
    before, spellings, after = pattern.replace("}", "{").split("{")
    cases = [(name, part) for name in ("cat", "dog") for part in (0, 1)]
    names = folders(*((before + spellings.split(",")[part] + after).replace("*", name) for name, part in cases))
    assert read() == {
        path: f"{name}:{('train', 'test')[part]}" for path, (name, part) in zip(names, cases, strict=True)
    }


@pytest.mark.parametrize(
    "layout",
    [
        {"train/cat": "cat:train", "test/cat": "cat:test", "single_prediction": ":", "extra/cat": ":"},
        {"train/cat": "cat:train", "train/dog": "dog:train", "test/test": ":test"},
        {"train/cat": "cat:train", "train/dog": "dog:train", "test1": ":test"},
        {"train/cat": "cat:train", "train/dog": "dog:train", "to_predict": ":"},
        {"train_images": ":train", "test_images": ":test"},
        {"train_station": "train_station:", "test_tube": "test_tube:", "train": "train:", "bus": "bus:"},
        {"PetImages/cat": "cat:", "PetImages/dog": "dog:"},
        {"cat": "cat:", "dog": "dog:", "unlabeled": ":"},
        {"license": "license:", "readme": "readme:"},
        {"dog/2020": "dog:", "dog/2021": "dog:"},
    ],
    ids=str,
)
def test_which_folders_are_classes(layout):
    assert dict(zip(folders(*layout), layout.values(), strict=True)) == read()


@pytest.mark.parametrize(
    ("names", "message", "option", "first"),
    [
        (["train/cat", "test/fox"], "shares no class", {"columns": "split=none"}, "cat:"),
        (["train/steam", "train/diesel", "bus"], "a split or a class", {"class_level": 1}, "train:"),
        (["fold1/a", "fold1/b", "fold2/a", "fold2/b"], "parts of a data set", {"class_level": 2}, "a:"),
        (
            ["nut/train/ok", "nut/test/ok", "cap/train/ok", "cap/test/ok"],
            "several data",
            {"class_level": 3},
            "ok:train",
        ),
        (["lernen/a", "lernen/b", "probe/a", "probe/b"], "classes are a, b", {"class_level": 1}, "lernen:"),
        (["cat", "dog", "results"], "is results a class", {"exclude": "results"}, "cat:"),
    ],
)
def test_what_cannot_be_told_is_refused_and_an_option_settles_it(names, message, option, first):
    paths = folders(*names)
    with pytest.raises(InputError, match=message):
        read()
    assert read(**option)[paths[0]] == first


@pytest.mark.parametrize(
    ("photo", "its_mask"),
    [
        ("{c}/{c} ({i}).png", "{c}/{c} ({i})_mask.png"),
        ("{c}/{i}.jpg", "{c}/{i}.png"),
        ("{c}/{i}.png", "{c}/{i}-GT.bmp"),
        ("{c}/{i}.png", "{c}/{i}_mask_1.png"),
        ("{c}/{i}.png", "{c}/{i}_lesion.png"),
        ("{c}/{i}.png", "{c}/{i}m.png"),
        ("{c}/{i}.jpg", "{c}/m{i}.png"),
        ("{c}/{i}.jpg", "{c}/{i}_x.jpg"),
        ("{c}/{i}.jpg", "{c}/gt_{i}.jpg"),
        ("{c}/{i}.png", "{c}/{i} (mask).png"),
        ("{c}/{i}/image.png", "{c}/{i}/mask.png"),
        ("scans/{c}/{i}.png", "labels/{c}/{i}.png"),
        ("{c}/{i}.jpg", "{c}/bw/{i}.png"),
        ("{c}/{c}{i}.jpg", "bw/{c}{i}.png"),
        ("{c}/{i}_sat.jpg", "{c}/{i}_mask.png"),
        ("{c}/img{i}.png", "{c}/mask{i}.png"),
        ("{c}/{i}.png", "{c}/masks/{i}.png"),
        ("{c}/images/{i}.png", "{c}/masks/{i}.png"),
        ("{c}/{i}.jpg", "{c}_masks/{i}.jpg"),
        ("{c}/{i}.jpg", "{c} GT/{i}.png"),
        ("{c}/{c}{i}.jpg", "mask/{c}{i}.png"),
        ("images/{c}/{i}.jpg", "SegmentationClass/{c}/{i}.png"),
        ("images/{c}/{i}.jpg", "bw/{c}/{i}.png"),
        ("train/{c}/{i}.jpg", "train_masks/{c}/{i}_mask.gif"),
    ],
)
def test_masks_are_truth_and_never_photos(photo, its_mask):
    pairs = {photo.format(c=c, i=i): (c, its_mask.format(c=c, i=i)) for c in ("cat", "dog") for i in range(3)}
    photos(*pairs)
    for _, name in pairs.values():
        mask(name, 1 if name.endswith("png") else 255)
    write_csv("d/t.csv", ("path", "label"), *((name, c) for name, (c, _) in pairs.items()))
    catalog = read_data(Path("d"))
    assert catalog.classes == ["cat", "dog"]
    for each in [catalog] if "bw" in its_mask else [catalog, read_data(Path("d/t.csv"))]:
        assert {bag.name: bag.images[0].masks for bag in each.bags} == {n: (m,) for n, (_, m) in pairs.items()}


@pytest.mark.parametrize("top", ["", "images/", "seg_train/images/"])
def test_photos_stay_photos_whatever_their_names(top):
    names = [f"{top}{c}/{i}.png" for c in ("mask", "face", "face_mask", "truth") for i in range(3)]
    photos(*names, f"{top}mask/0_left.png", f"{top}mask/1.jpg")
    assert len(read()) == 14


def test_overlays_are_neither_photos_nor_masks():
    photos("a/1.png", "a/1_overlay.png", "b/2.png", "annotated/2.png")
    assert mmil.info("d")["passed_over"] == {"annotation pictures": ["a/1_overlay.png", "annotated/2.png"]}
    assert mmil.info("d")["masked"] == 0


def test_a_mask_whose_photo_is_gone_is_no_photo():
    photos("a/1.png", "b/2.png")
    mask("a/1_mask.png"), mask("a/7_mask.png")
    assert (len(read()), mmil.info("d")["passed_over"]) == (2, {"masks of no image": ["a/7_mask.png"]})


def test_a_class_of_flat_drawings_is_a_class():
    photos("shot/1.png", "shot/2.png", "real/3.png")
    mask("stencil/1.png"), mask("stencil/2.png")
    assert mmil.info("d")["classes"] == {"shot": 2, "real": 1, "stencil": 2}


def test_mvtec():
    photos("train/good/000.png", "test/good/000.png", "test/dent/000.png", "test/cut/000.png")
    mask("ground_truth/dent/000_mask.png"), mask("ground_truth/cut/000_mask.png")
    assert [*read().values()] == ["cut:test", "dent:test", "good:test", "good:train"]
    assert [bag.images[0].masks for bag in read_data(Path("d")).bags] == [
        ("ground_truth/cut/000_mask.png",), ("ground_truth/dent/000_mask.png",), (), ()
    ]  # fmt: skip


@pytest.mark.parametrize("copies", [1, 4])
def test_copies_in_two_classes(copies):
    photos(*(f"{c}/{i}.png" for c in "ab" for i in range(4)))
    for i in range(copies):
        shutil.copy(f"d/a/{i}.png", f"d/b/copy{i}.png")
    if copies == 1:
        assert len(read()) == 7
        assert mmil.info("d")["skipped_files"]["a/0.png"] == "a conflict of labels: the same file as b/copy0.png"
    else:
        assert (read()["a/0.png"], read()["b/copy0.png"], read()["b/0.png"]) == ("a+b:", "a+b:", "b:")


def test_every_file_is_used_or_listed():
    photos("a/1.png", "b/2.png", "b/2_thumb.jpg", "out/plot.png", "new/plot.png")
    for name in ("a/clip.AVI", "README", "a/.DS_Store", "out/model.h5", "out/report.html", "new/.mmil-run.json"):
        Path("d", name).touch()
    facts = mmil.info("d", exclude="*_THUMB.*")
    assert (facts["classes"], facts["skipped_files"]) == (
        {"a": 1, "b": 1},
        {"a/clip.AVI": "a video; save its frames as images"},
    )
    assert facts["passed_over"] == {
        "hidden or system files": ["a/.DS_Store"],
        "not images": ["README"],
        "results of mmil": ["new", "out"],
        "left out by --exclude": ["b/2_thumb.jpg"],
    }


def test_a_stage_says_what_data_was_taken_to_be(caplog):
    photos("a/1.png", "b/2.png")
    caplog.set_level("INFO", "mmil")
    mmil.propose("d", "r.h5", method="whole")
    assert caplog.messages[0].startswith("d: class folders: 2 images\n  classes:     a 1, b 1\n")


def test_info_from_the_command_line():
    photos("a/1.png", "b/2.png")
    assert "a 1; 1 with no class (b)" in cli("info", "d", "--negative-label", "b").stdout


@pytest.mark.parametrize(
    "options",
    [{"images": "d"}, {"label_separator": ","}, {"columns": "group=site"}, {"exclude": "x"}, {"class_level": 2}],
)
def test_an_option_that_cannot_apply_is_refused(options):
    folders("a", "b")
    with pytest.raises(InputError, match=f"--{next(iter(options)).replace('_', '-')}"):
        mmil.info("d", **options)


def test_folders_deeper_than_recursion():
    path = "d"
    for _ in range(1200):
        os.makedirs(path := f"{path}/x")
    Path(path, "1.jpg").touch()
    try:
        assert [*read().values()] == ["x:"]
    finally:  # pytest's own cleaning would recurse
        os.remove(f"{path}/1.jpg")
        os.removedirs(path)


@pytest.mark.parametrize("pattern", ["{part}/{what}", "{what}/{part}"])
@pytest.mark.parametrize("given", ["d", "d/data.yaml"])
def test_yolo(pattern, given):
    texts = {
        "train/a": "1 0.5 0.5 0.5 0.25\n",
        "train/b": "",
        "train/c": None,
        "val/a": "1 0 0 .5 0 .5 .5\n0 .5 .5 1 1",
    }
    for name, text in texts.items():
        part, stem = name.split("/")
        photos(f"{pattern.format(part=part, what='images')}/{stem}.jpg")
        (labels := Path("d", pattern.format(part=part, what="labels"))).mkdir(parents=True, exist_ok=True)
        if text is not None:
            (labels / f"{stem}.txt").write_text(text)
    train, val = (pattern.format(part=part, what="images") for part in ("train", "val"))
    Path("d/data.yaml").write_text(
        f"path: /gone\ntrain: ../{train}\nval: {val}\ntest: x/y\nnames:\n  0: no\n  1: yes\n"
    )
    catalog = read_data(Path(given))
    assert (catalog.classes, catalog.labels.tolist()) == (["no", "yes"], [[-1, 1], [-1, -1], [0, 0], [1, 1]])
    assert [bag.split for bag in catalog.bags] == ["train", "train", "train", "test"]
    assert catalog.bags[0].images[0].objects[0].box == (28, 36, 84, 60)
    assert catalog.bags[3].images[0].objects[0][1:4] == ((0, 0, 56, 48), False, ((0, 0, 56, 0, 56, 48),))
    (labels / "a.txt").write_text("0 30 30 10 10")
    with pytest.raises(InputError, match=r"a\.txt, line 1: not a class with a box"):
        read_data(Path(given))


def coco(path, images, annotations, names=("red", "red", "blue")):
    categories = [{"id": id, "name": name} for id, name in enumerate(names)]
    Path(path).write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))


def test_roboflow_coco():
    for part, category in (("train", 1), ("valid", 2), ("test", 1)):
        photos(f"{part}/x.jpg")
        annotation = {"image_id": 0, "category_id": category, "bbox": [1, 2, 3, 4]}
        coco(f"d/{part}/_annotations.coco.json", [{"id": 0, "file_name": "x.jpg"}], [annotation])
    photos("test/unlisted.jpg")
    assert read() == {"test/x.jpg": "red:test", "train/x.jpg": "red:train", "valid/x.jpg": "blue:train"}
    assert read_data(Path("d")).category_ids == {"red": 1, "blue": 2}
    assert mmil.info("d")["passed_over"] == {"not listed in _annotations.coco.json": ["test/unlisted.jpg"]}


def test_roboflow_s_copies_of_one_photo_are_a_group():
    stems = ["train/red/1_jpg", "train/red/1_jpg", "train/red/2_jpg", "train/blue/3_jpg", "test/red/1_jpg"]
    photos(*(f"{stem}.rf.{i:032x}.jpg" for i, stem in enumerate(stems)))
    assert sorted(bag.group for bag in read_data(Path("d")).bags) == ["", "", "", *stems[:2]]
    assert not any(bag.group for bag in read_data(Path("d"), {"columns": "group=none"}).bags)


@pytest.mark.parametrize("how", ["image", "option", "sequence"])
def test_camera_traps(how):
    images = [{"id": f"i{i}", "file_name": f"{i}.jpg", "location": i // 4, "seq_id": f"s{i // 2}"} for i in range(6)]
    flag = {"sequence_level_annotation": how == "sequence"}
    coco("t.json", images, [{"image_id": f"i{i}", "category_id": 1 + i // 2} | flag for i in range(4)])
    catalog = read_data(Path("t.json"), {"columns": "bag=seq_id" if how == "option" else None})
    step = 2 if how == "image" else 1
    assert [(bag.group, len(bag.images)) for bag in catalog.bags[::step]] == [(g, 2 // step) for g in "001"]
    assert catalog.labels[::step].tolist() == [[-1, 1], [1, -1], [0, 0]]


@pytest.mark.parametrize("name", ["metadata.jsonl", "metadata.csv"])
def test_hugging_face_metadata(name):
    for part in ("train", "test"):
        photos(f"{part}/x/1.png")
        text = '{"file_name": "x/1.png", "label": ["a", "b"]}\n' if "json" in name else "file_name,label\nx/1.png,a|b\n"
        Path("d", part, name).write_text(text)
    assert read() == {"train/x/1.png": "a+b:train", "test/x/1.png": "a+b:test"}


@needs_shared
@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("scene15", (4483, 15, 2, 0)),
        ("busi/labels.csv", (780, 3, 0, 647)),
        ("nwpu/labels.csv", (650, 10, 0, 650)),
        ("voc07", (1500, 20, 0, 0)),
    ],
)
def test_real_data(name, expected):
    facts = mmil.info(SHARED / name)
    assert (facts["bags"], len(facts["classes"]), facts["skipped"], facts["masked"]) == expected


def test_a_patient_s_folder_is_a_group_unless_it_is_the_class():
    folders("cam1/Patient_07/left", "cam1/loose", "cam2/Patient_07", "cam2/case12")
    assert [bag.group for bag in read_data(Path("d")).bags] == ["Patient_07", "", "Patient_07", "case12"]
    assert not any(bag.group for bag in read_data(Path("d"), {"columns": "group=none"}).bags)

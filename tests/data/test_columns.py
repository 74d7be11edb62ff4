"""What the columns and cells of a table are taken to mean."""

from pathlib import Path

import pytest
from helpers import write_csv

from mmil.data.datasets import read_data
from mmil.data.split_tables import read_split
from mmil.data.usage import require_usable
from mmil.errors import InputError


def read(*rows, name="t.csv", **options):
    return read_data(Path(write_csv(name, *rows)), options)


def labelled(cells, **options):
    return read(("path", "label"), *enumerate(cells), **options)


def touch(*names):
    for name in names:
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).touch()


@pytest.mark.parametrize(
    "header", ["patient_id", "PatientID", "Patient No.", "case", "subject.id", "Site", "camera-name"]
)
def test_a_group_however_it_is_spelt(header):
    rows = ("path", "label", header), ("a", "x", "p1"), ("b", "y", "NA")
    assert [bag.group for bag in read(*rows).bags] == ["p1", ""]
    assert [bag.group for bag in read(*rows, columns="group=none").bags] == ["", ""]
    assert [bag.group for bag in read(*rows, columns=f"label={header}").bags] == ["", ""]


def test_a_column_shaped_like_a_group_makes_the_user_choose():
    header = "path", "label", "class_id", "weather", "width", "note"
    rows = [(i, "xy"[i // 4 % 2], i // 4 % 2, i % 3, i // 4, f"n{i}") for i in range(24)]
    assert read(header, *rows).account.ignored_columns == [*header[2:]]
    rows = [(*header, "reel"), *((*row, i // 4) for i, row in enumerate(rows))]
    with pytest.raises(InputError, match=r"group=reel .* or group=none"):
        read(*rows)
    assert len({bag.group for bag in read(*rows, columns="group=reel").bags}) == 6
    assert {bag.group for bag in read(*rows, columns="group=none").bags} == {""}


def test_a_name_that_is_given_never_falls_back():
    with pytest.raises(InputError, match="has no column speceis"):
        read(("path", "class", "species"), ("a", "x", "y"), columns="label=speceis")


def test_headers_that_differ_only_in_a_sign():
    assert read(("path", "ER+", "ER-"), ("a", "x", "y"), columns="label=ER-").classes == ["y"]


def test_a_role_that_no_table_of_the_command_has_is_refused():
    Path("f.h5").write_bytes(b"\x89HDF")
    require_usable({"data": Path("photos"), "boxes": Path("b.csv"), "columns": "label=Kind,x0=Left"})
    require_usable({"stores": [Path("f.h5")], "split": Path("s.csv"), "columns": "split=Fold"})
    table = Path(write_csv("t.csv", ("path", "set", "note"), ("a", "train", "x"), ("b", "val", "y")))
    require_usable({"data": table, "split": Path("s.csv"), "columns": "split=Fold"})
    assert [bag.split for bag in read_data(table, {"columns": "split=Fold"}).bags] == ["", ""]
    assert [bag.split for bag in read_data(table).bags] == ["train", "test"]
    for arguments in (
        {"data": table, "columns": "split=Fold"},
        {"data": Path("photos"), "columns": "x0=Left"},
        {"stores": [Path("f.h5")], "split": Path("s.csv"), "columns": "group=site"},
        {"data": Path("f.h5"), "exclude": "*.png", "class_level": None, "images": None, "label_separator": None},
    ):
        with pytest.raises(InputError, match=r"--columns|--exclude"):
            require_usable(arguments)


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["rust", "scab", "rust scab"], ["rust", "scab"]),
        (["rust", "scab", "rust+scab", "scab & rust"], ["rust", "scab"]),
        (["HER2+", "HER2", "cat/dog", "cat"], ["HER2", "HER2+", "cat", "cat/dog"]),
        (["3+4", "3", "4"], ["3", "3+4", "4"]),
        (["16 0", "7 1 0"], ["0", "1", "16", "7"]),
        (["bear", "polar bear", "red fox", "grey fox"], ["bear", "grey fox", "polar bear", "red fox"]),
        (["a,b", "b,c", "c,a"], ["a", "b", "c"]),
        (["1", "1.0", "0", "0.0"], ["0", "1"]),
        (["0.5", "1.0"], ["0.5", "1.0"]),
        (["01", "02"], ["01", "02"]),
        (["[cat, big dog]", "[3 4]", '["1 2"]'], ["1 2", "3", "4", "big dog", "cat"]),
        (["red", '{"choices": ["red", "dark blue"]}'], ["dark blue", "red"]),
        (['[{"x": 1.5, "rectanglelabels": ["red"]}]', "['a b' 'c']", "('a b',)"], ["a b", "c", "red"]),
    ],
)
def test_label_cells(cells, classes):
    assert labelled(cells).classes == classes


@pytest.mark.parametrize(
    "cells",
    [
        ["Fox, red", "Squirrel, red", "Deer, mule"],
        ["Fox, red", "Squirrel, red", "Deer, mule", "Deer"],
        ["1;mammalia;canidae;fox", "2;mammalia;cervidae;deer"],
        ["clear wood", "haze wood", "clear wood road", "haze wood road", "clear road", "haze road"],
        ['[{"x": 1}]', "b"],
        ["[0, 1, 0]", "[1, 0, 0]"],
        [f"0.{i}7" for i in range(30)],
    ],
)
def test_doubtful_cells_are_shown_and_an_option_keeps_them_whole(cells):
    with pytest.raises(InputError, match=r"line \d+: the label .* --label-separator none"):
        labelled(cells)
    assert labelled(cells, label_separator="none").classes == sorted(cells)


def test_a_separator_that_is_given():
    assert labelled(["a b", "c, d"], label_separator="space").classes == ["a", "b", "c,", "d"]


def test_a_column_for_each_class():
    rows = ("filename", "scab", "rust"), ("a", 1, 1), ("b", 0, 0), ("c", 1, -1), ("d", "", "")
    assert (read(*rows).classes, read(*rows).labels.tolist()) == (["rust", "scab"], [[1, 1], [-1, -1], [0, 1], [0, 0]])
    rows = [(*row, kind) for row, kind in zip(rows, ["kind", *"wxyz"], strict=True)]
    assert read(*rows).classes == []
    assert read(*rows, columns="label=rust+scab").classes == ["rust", "scab"]


def test_a_list_with_no_header():
    Path("t.txt").write_text("my images/1.jpg 0\r\n\nmy images/2.JPG\t1\n")
    catalog = read_data(Path("t.txt"))
    assert (catalog.names, catalog.classes) == (["my images/1.jpg", "my images/2.JPG"], ["0", "1"])


@pytest.mark.parametrize("cell", ["{}", "C:\\work\\train_images\\{}.png", "train_images/{}.PNG", "../old/{}.jpg"])
def test_images_are_found_where_they_are_unique(cell):
    touch("train_images/01.png", "train_images/02.png", "test_images/01.png")
    rows = ("image_id", "label"), (cell.format("01"), "a"), (cell.format("02"), "b")
    assert read(*rows, name="train.csv").names == ["train_images/01.png", "train_images/02.png"]
    assert read(*rows, images=Path("train_images")).names == ["01.png", "02.png"]
    if "train" not in cell:
        with pytest.raises(InputError, match=r"could be .* --images"):
            read(*rows)


def test_a_lost_image_does_not_become_its_namesake():
    touch("cat/1.png", "cat/3.png", "dog/2.png")
    catalog = read(("path",), ("cat/1.png",), ("cat/2.png",), ("cat/3.png",))
    assert catalog.names[1:2] == catalog.account.missing == ["cat/2.png"]


@pytest.mark.parametrize(
    "text",
    [
        "name,split\n007,train\nb,Training\nc,val\nd,test\n",
        ",train,val,test\n0,007,c,d\n1,b,,\n",
        ",train,val,test\n007,True,False,False\nb,True,False,False\nc,False,True,False\nd,False,False,True\n",
        "Fold 1\rtest;train;val;note\rd;007;c;x\r;b;;\r",
        "test,val,train,slide_id\nFALSE,FALSE,TRUE,007\n,,TRUE,b\n,TRUE,,c\nTRUE,,,d\n",
    ],
)
def test_split_files(text):
    Path("s.csv").write_text(text)
    assert read_split(Path("s.csv")) == {"007": "train", "b": "train", "c": "val", "d": "test"}

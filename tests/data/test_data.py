"""Folders and tables of paths."""

import io
import os

import pytest
from helpers import picture, write_csv
from hypothesis import given
from hypothesis import strategies as st

from mmil.data.datasets import read_data
from mmil.data.tables import read_table, write_table
from mmil.errors import InputError


def summary(path):
    catalog = read_data(path)
    return {
        bag.name: ([name for name, value in zip(catalog.classes, labels, strict=True) if value > 0], bag.split)
        for bag, labels in zip(catalog.bags, catalog.labels, strict=True)
    }


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def test_clutter_is_passed_over_and_nesting_keeps_the_top_class(tmp_path):
    touch(tmp_path, "猫 cat/a.JPG", "dog/2020/a.JPG", "loose.png", "dog/Thumbs.db", "dog/.DS_Store", "dog/._a.JPG")
    touch(tmp_path, "__MACOSX/dog/b.jpg", "dog/desktop.ini", "README", "dog/.cache/c.jpg", "notes/a.txt")
    os.symlink(tmp_path, tmp_path / "dog/loop")
    assert summary(tmp_path) == {
        "dog/2020/a.JPG": (["dog"], ""),
        "loose.png": ([], ""),
        "猫 cat/a.JPG": (["猫 cat"], ""),
    }


@pytest.mark.parametrize(("third", "val"), [("test/a/3.png", "train"), ("test/3.png", "test")])
def test_validation_tests_unless_there_are_labelled_test_images(tmp_path, third, val):
    found = summary(touch(tmp_path, "Train/a/1.png", "val/a/2.png", third))
    assert (found["Train/a/1.png"], found["val/a/2.png"], found[third][1]) == ((["a"], "train"), (["a"], val), "test")


def test_a_class_may_be_called_train(tmp_path):
    assert summary(touch(tmp_path, "train/1.png", "bus/1.png"))["train/1.png"] == (["train"], "")


def test_a_name_that_is_not_utf8_is_listed(tmp_path):
    picture(tmp_path / "a/good.png")
    picture(os.fsdecode(bytes(tmp_path) + b"/a/caf\xe9.png"))
    assert [entry[:2] for entry in read_data(tmp_path).skipped] == [("a/caf\\xe9.png", "its name is not UTF-8")]


def test_table_with_bags_groups_captions_and_several_labels(tmp_path):
    table = write_csv(
        tmp_path / "t.csv",
        ("path", "label", "bag", "group", "caption"),
        ("2.png", "deer", "007", "cam.1", "A deer."),
        ("1.png", "fox; 0", "007", "", ""),
        ("2.png", "deer", "007", "", "At night."),
        ("3.png", "", "", "", ""),
    )
    catalog = read_data(table)
    assert (catalog.classes, catalog.labels.tolist()) == (["0", "deer", "fox"], [[1, 1, 1], [0, 0, 0]])
    assert (catalog.names, catalog.bags[0].group) == (["007", "3.png"], "cam.1")
    assert [image[:2] for image in catalog.bags[0].images] == [("1.png", ()), ("2.png", ("A deer.", "At night."))]


@pytest.mark.parametrize(
    "text",
    [
        "path,label\na/1.png,x\nb/2.png,y\n",
        "\ufeffPath;Label\r\na\\1.png;x\r\n;\r\nb\\2.png;y\r\n",
        "My photos\n\n\tFile name\tLABEL \n0\t./a/1.png\tx\n1\tb/2.png\t y",
        'sep=,\nlabel, image,,\nx, "a/1.png",,\n\ny, b/2.png',
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "t.csv").write_bytes(text.encode())
    assert summary(tmp_path / "t.csv") == {"a/1.png": (["x"], ""), "b/2.png": (["y"], "")}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"a/1.png,x\n", "no header line"),
        (b"path,label\n", "no rows"),
        (b"path,label\ncaf\xe9.png,x\n", "not UTF-8"),
        ("path,label\na.png,x\n".encode("utf-16-le"), "not UTF-8"),
        (b"path,label\na.png,x,y\n", "line 2: more cells"),
        (b'path,label\na.png,"x\nb.png,y\n', "check the quotes"),
        (b"path,label,label\na.png,x,y\n", "two columns are headed label"),
        (b"path,label\n,x\n", "line 2: the path is blank"),
        (b"path,split\na.png,tarin\n", "line 2: the split tarin"),
        (b"path,bag,split\na.png,1,train\nb.png,1,test\n", "line 3: 1 has two values of split"),
    ],
)
def test_bad_tables_name_the_cause(tmp_path, content, message):
    (tmp_path / "t.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_data(tmp_path / "t.csv")


def test_formulas_are_written_as_text_and_numbers_as_numbers():
    file = io.StringIO()
    write_table(file, [("=1+1", "@a", "-x", "-1", -0.5, "a=b")])
    assert file.getvalue() == "'=1+1,'@a,'-x,-1,-0.5,a=b\n"


@given(text=st.text("=+-@',;\"a1é", min_size=1))
def test_written_text_reads_back(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "round_trip.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        write_table(file, [("name", "split"), (text, "train")])
    assert read_table(path, None, {"name": ["name"], "split": ["split"]})[0].cells["name"] == text

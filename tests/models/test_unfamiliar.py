import json
from pathlib import Path

import numpy as np
import pytest
from helpers import cli, photo, read_csv, write_csv
from PIL import Image

import mmil
from mmil.models.novelty import Novelty


@pytest.fixture
def new(regional):
    """A folder with an image like those in training, and a black one."""
    photo("new/like.png", ["bars"], 100)
    Image.new("RGB", (112, 112)).save("new/black.png")
    return Path("new")


def test_novelty_is_the_mean_distance_to_three_references_over_the_threshold():
    references = np.array([[3, 0], [0, 4], [-5, 0], [0, 100]], np.float16)
    novelty = Novelty(np.ones(2), np.full(2, 2.0), references, threshold=2)
    assert novelty(np.array([[1, 1]])) == pytest.approx((3 + 4 + 5) / 3 / 2)
    assert novelty(np.array([[1, 1], [1, 51]])) == pytest.approx((0 + 96 + np.hypot(3, 100)) / 3 / 2)  # the strangest


def test_copies_within_a_group_do_not_make_new_groups_look_strange():
    def bags(path, groups, copies, shift=0):
        centres = rng.normal(size=(groups, 6)) + shift
        rows = [
            (g % 2, f"{g}-{i}", *(centres[g] + rng.normal(size=6) / 100)) for g in range(groups) for i in range(copies)
        ]
        labels = [(f"{g}-{i}", g % 2, g) for g in range(groups) for i in range(copies)]
        table = write_csv(f"{path}-labels.csv", ("name", "label", "group"), *labels)
        return mmil.import_(write_csv(f"{path}.csv", *rows), f"{path}.h5", labels=table)

    rng = np.random.default_rng(0)
    model = mmil.train_classifier(bags("train", 60, 4), "m.h5", epochs=1)
    marked = [
        len(list(mmil.dump(mmil.predict(store, "p.h5", model=model), table="unfamiliar"))) - 1
        for store in (bags("like", 100, 1), bags("shifted", 100, 1, shift=5))
    ]
    assert marked[0] <= 2
    assert marked[1] == 100


def test_a_loaded_model_and_the_table_mark_a_black_image(regional, new):
    black, like = mmil.load(regional / "model.h5").predict(sorted(new.iterdir()))
    assert (black.unfamiliar, like.unfamiliar) == (True, False)
    assert black.novelty > 1 > like.novelty
    said = cli("predict", new, "--model", regional / "model.h5", "-o", "p.csv", "--unfamiliar").stderr
    assert "1 unfamiliar bag, unlike any in training (black.png)" in said
    assert [row["unfamiliar"] for row in read_csv("p.csv")] == ["1", "0"]
    mmil.predict(new, "p.csv", model=regional / "model.h5")
    assert [*read_csv("p.csv")[0]] == ["name", "label", "score:bars", "score:dots"]


def test_every_export_and_the_report_carry_the_mark(regional, new):
    store = mmil.predict(new, "p.h5", model=regional / "model.h5")
    assert [row[0] for row in mmil.dump(store, table="unfamiliar")] == ["name", "black.png"]
    objects = list(mmil.dump(store, table="objects", least_score=0))[1:]
    assert {(row[0], row[-1]) for row in objects} == {("black.png", 1), ("like.png", 0)}
    for name in ("coco", "megadetector"):
        images = json.loads(mmil.export(store, f"{name}.json", format=name).read_text())["images"]
        assert [image["unfamiliar"] for image in images] == [True, False]
    tasks = json.loads((mmil.export(store, "tasks", format="label-studio") / "tasks.json").read_text())
    assert [task["data"]["unfamiliar"] for task in tasks] == [True, False]
    masks = sorted(mmil.export(store, "masks", format="masks").glob("*.png"))
    assert [Image.open(path).info["unfamiliar"] for path in masks] == ["true", "false"]
    [listed] = (mmil.export(store, "yolo", format="yolo") / "unfamiliar.txt").read_text().splitlines()
    assert Path("yolo", listed).samefile("new/black.png")
    assert "1 unfamiliar image</a> (black.png)" in mmil.report(store, "r.html").read_text()


def test_the_codebook_route_marks_one_too(chain, new):
    black, like = mmil.load(chain / "model.h5").predict([new / "black.png", chain / "data/bars/0.png"])
    assert (black.unfamiliar, like.unfamiliar) == (True, False)


def test_a_model_that_cannot_tell_says_so():
    archive = Path(__file__).parents[1] / "archive/format-1"
    with pytest.raises(mmil.InputError, match="keeps no training examples"):
        mmil.predict(archive / "features.h5", "p.csv", model=archive / "svm.h5", unfamiliar=True)

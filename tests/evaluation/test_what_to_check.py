import csv
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import class_folders, cli, read_csv, write_csv
from PIL import Image

import mmil
from mmil.data.catalog import Bag, Catalog
from mmil.errors import InputError
from mmil.evaluation.uncertain import greedy_cover
from mmil.stores.contents import Header
from mmil.stores.history import History
from mmil.stores.outputs import claim


def predictions(scores, labels, negative_label="", predicted=None, trained=(), digests=None, **columns):
    """A store of bags named by their numbers, with the classes a, b, c ..."""
    scores, labels = np.array(scores, np.float32), np.array(labels, np.int8)
    bags = [Bag(str(i), (), digest=str(digests[i] if digests else i)) for i in range(len(scores))]
    catalog = Catalog("", [*"abcdef"[: labels.shape[1]]], bags, labels, negative_label)
    predicted = scores == scores.max(axis=1, keepdims=True) if predicted is None else predicted
    columns = {
        "scores": scores,
        "predicted": predicted.astype(np.int8),
        "held_out": np.ones(len(bags), np.int8),
    } | columns
    header = Header(
        "predictions",
        {"predict": {"classes": scores.shape[1]}},
        history=History().after([Bag("", (), digest=str(digest)) for digest in trained], {}),
    )
    with claim(Path("p.h5"), "predictions", []) as output:
        writer = output.writer("predictions")
        for i in range(len(bags)):
            writer.append({f"bags/{name}": values[i : i + 1] for name, values in columns.items()})
        writer.finish(header, catalog)
        output.publish(writer.path)
    return "p.h5"


def table(store, name):
    return list(mmil.dump(store, table=name))[1:]


def noisy_margins(truth, seed=0):
    return 3 * truth + np.random.default_rng(seed).normal(size=truth.shape)


@pytest.mark.parametrize("kind", ["margins", "probabilities", "with a negative label"])
def test_swapped_labels_come_first_with_the_true_class(kind):
    truth = 2 * np.eye(3)[np.arange(90) % 3] - 1
    scores, labels = noisy_margins(truth), truth.copy()
    labels[[4, 5, 6]] = np.roll(labels[[4, 5, 6]], 1, axis=1)
    labels[7] = 0
    if kind != "margins":
        scores = np.exp(scores.clip(-4, 4)) / np.exp(scores.clip(-4, 4)).sum(axis=1, keepdims=True)
    negative = kind == "with a negative label"
    store = (
        predictions(scores[:, :2], labels[:, :2], "c", truth[:, :2] > 0) if negative else predictions(scores, labels)
    )
    rows = table(store, "suspects")
    assert sorted(row[:3] for row in rows[:3]) == [("4", "c", "b"), ("5", "a", "c"), ("6", "b", "a")]
    assert len(rows) == 89
    assert rows[2][3] > 0.5 > rows[3][3]
    assert [row[3] for row in rows] == sorted((row[3] for row in rows), reverse=True)


def test_forgotten_and_false_classes_are_found_and_ignored_ones_are_not():
    truth = np.array([[1, 1, -1], [1, -1, -1], [-1, -1, 1]] * 30)
    scores, labels = noisy_margins(truth), truth.copy()
    labels[0, 1], labels[1, 2], labels[2, 2], labels[3, 0] = -1, 1, -1, 0
    rows = table(predictions(scores, labels, predicted=scores > 0), "suspects")
    assert sorted(row[:3] for row in rows[:3]) == [("0", "a", "a;b"), ("1", "a;c", "a"), ("2", "(none)", "c")]
    assert rows[3][3] < 0.5


def test_copies_that_disagree_rise_unless_the_scores_tell_them_apart():
    labels = np.array([[1, -1], [-1, 1]] * 30)
    scores = noisy_margins(labels)
    scores[:2] = 0.1, 0
    rows = table(predictions(scores, labels, digests=[0, 0, 2, 2, *range(4, 60)]), "suspects")
    assert [row[:3] for row in rows[:2]] == [("1", "b", "a"), ("0", "a", "b")]
    assert rows[1][3] == 0.5
    assert rows[2][3] < 0.2


def test_the_lazy_cover_is_the_plain_greedy_one():
    rng = np.random.default_rng(0)
    similarity, weights, covered = rng.random((30, 30)), rng.random(30), rng.random(30) / 2
    for pick, gain in greedy_cover(similarity, weights, covered, 10):
        gains = [sum(w * max(s - c, 0) for w, s, c in zip(weights, row, covered, strict=True)) for row in similarity]
        assert (pick, gain) == (np.argmax(gains), pytest.approx(max(gains)))
        covered = np.maximum(covered, similarity[pick])


@pytest.mark.parametrize("candidates", [4000, 25])
def test_the_first_bags_to_label_are_doubtful_and_of_different_kinds(monkeypatch, candidates):
    monkeypatch.setattr("mmil.evaluation.uncertain._CANDIDATES", candidates)
    kind = np.arange(41) // 10 % 4  # the last bag is labelled, and of the most doubtful kind
    scores = np.column_stack([np.array([0, 0.1, 0.2, 9])[kind] + 0.01, np.zeros(41)])
    labels = np.array([[0, 0]] * 40 + [[1, -1]])
    rows = table(predictions(scores, labels, trained=[40], sketch=127 * np.eye(4, dtype=np.int8)[kind]), "uncertain")
    assert [kind[int(row[0])] for row in rows[:2]] == [1, 2]
    assert rows[0][1:] == ("a", "could be a or b", 1)
    assert sorted(int(row[0]) for row in rows) == [*range(40)]
    assert [row[3] for row in rows] == sorted((row[3] for row in rows), reverse=True)


def test_tables_with_nothing_to_rank(chain):
    assert table(chain / "predictions.h5", "uncertain") == []
    with pytest.raises(InputError, match="no bag has a label to doubt"):
        mmil.dump(predictions([[1, 0]], [[0, 0]]), table="suspects")
    assert table("p.h5", "uncertain") == [("0", "a", "stands for others with no label", 1)]


def test_the_loop_from_two_labels_a_class(tmp_path, tiny_backbone):
    class_folders(tmp_path, per_class=6)
    Image.open("bars/0.png").save("copy.jpg", quality=95)
    shutil.copy("dots/1.png", "twin.png")
    rows = [(f"{kind}/{i}.png", kind * (i < 2)) for kind in ("bars", "dots", "lines") for i in range(6)]
    data = write_csv("t.csv", ("path", "label"), *rows, ("copy.jpg", ""), ("twin.png", ""))
    options = {"features": tiny_backbone, "size": 56, "epochs": 5}
    assert mmil.run(data, "out", **options)["bags"] == 3
    first = list(csv.DictReader(io.StringIO(cli("dump", "out/predictions.h5", "--table", "uncertain").stdout)))
    assert (list(first[0]), len(first)) == (["name", "suggested", "reason", "score"], 14)
    split = {row["name"]: row["split"] for row in read_csv("out/split.csv")}
    tied = {copy for copy, name in (("copy.jpg", "bars/0.png"), ("twin.png", "dots/1.png")) if split[name] == "test"}
    assert {row["name"] for row in first if "would not train" in row["reason"]} == tied != set()
    asked = [row["name"] for row in first if "/" in row["name"]][:6]
    write_csv("c.csv", ("name", "label"), *((name, name.split("/")[0]) for name in asked))
    assert mmil.run(data, "out", corrections="c.csv", **options)["bags"] == 3
    assert mmil.info("out/model.h5")["recipe"]["train-classifier"]["bags"] == 9
    assert {row[0] for row in table("out/predictions.h5", "uncertain")} == {row["name"] for row in first} - {*asked}
    assert {row[0] for row in table("out/predictions.h5", "suspects")} == {name for name, label in rows if label}

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import assert_same_arrays, cli, read_csv, write_csv

import mmil
from mmil.models.decisions import Decision
from mmil.models.thresholds import HeldOut, adjustable, operating_points, with_min_recall

NEGATIVE_AS_A_CLASS = Decision(at_most_one=True, against_rest=True)


def held_out(scores, labels, unit=None):
    return HeldOut(np.zeros(0), np.array(scores), np.array(labels), np.arange(len(scores)) if unit is None else unit)


def lowered(held, recall, decision=NEGATIVE_AS_A_CLASS):
    return with_min_recall(decision, held, recall, list("ab")[: held.scores.shape[1]], Path("m.h5"))


def test_few_bags_or_groups_allow_no_miss():
    scores, labels = [[0.02], [0.25], [0.1], [0.3], *[[0.9]] * 18], [[-1], [-1], *[[1]] * 20]
    assert lowered(held_out(scores, labels), 0.9).thresholds == pytest.approx([0.275])  # 0.1 * 21 - 1 misses
    assert lowered(held_out(scores, labels), 0.5).thresholds == [0.5]
    grouped = held_out(scores, labels, np.arange(22) // 2)
    decision = lowered(grouped, 0.9)
    assert decision.thresholds == pytest.approx([0.06])
    point = operating_points(decision, grouped, ["a"])["a"]
    assert [point[key] for key in ("recall", "groups", "false_alarms", "negatives")] == [1, 10, 1, 2]
    assert point["recall_interval"] == pytest.approx([0.025 ** (1 / 10), 1], abs=0.01)


def test_a_defect_under_another_name_is_caught_but_one_of_several_labels_is_not():
    held = held_out([[0.01, 0.9], [0.2, 0.1], [0.1, 0.1], [0, 0.9]], [[1, -1], [1, -1], [-1, -1], [-1, 1]])
    decision = lowered(held, 1)
    assert decision.thresholds == pytest.approx([0.15, 0.5])
    assert decision(np.array([[0.4, 0.55], [0.2, 0.4], [0.1, 0.4]])).tolist() == [[0, 1], [1, 0], [0, 0]]
    point = operating_points(decision, held, ["a", "b"])["a"]
    assert (point["recall"], point["recall_by_name"]) == (1, 0.5)
    assert lowered(held, 1, Decision(False, np.array([0.5, 0.5]))).thresholds == pytest.approx([0.005, 0.5])


def parts(name, bags, seed):
    """Bags of which a third have a crack, and a third a dent, that is often too faint to see."""
    rng, rows = np.random.default_rng(seed), []
    for bag in range(bags):
        x = rng.normal(size=(3, 4))
        x[0, bag % 3] += 3 * (bag % 3 < 2)
        rows += [(f"{name}{bag}", ["crack", "dent", "good"][bag % 3], *values) for values in x]
    return mmil.import_(write_csv(f"{name}.csv", ("bag", "label", "f0", "f1", "f2", "f3"), *rows), f"{name}.h5")


@pytest.mark.parametrize("classifier", ["network", "svm", "misvm"])
def test_min_recall_holds_on_new_bags_and_needs_no_retraining(classifier):
    train, new = parts("a", 300, 0), parts("b", 600, 1)
    options = {"classifier": classifier, "negative_label": "good"}
    plain = mmil.train_classifier(train, "plain.h5", **options)
    strict = mmil.train_classifier(train, "strict.h5", min_recall=0.98, **options)

    def passed_as_good(model):
        rows = read_csv(mmil.predict(new, "p.csv", model=model))
        return np.mean([row["label"] == "good" for row in rows if int(row["name"][1:]) % 3 < 2])

    assert passed_as_good(strict) < 0.04 < passed_as_good(plain)
    by_hand = mmil.set_thresholds(plain, "by_hand.h5", thresholds="crack=0")
    assert_same_arrays(mmil.set_thresholds(by_hand, "again.h5", min_recall=0.98), strict)


def test_thresholds_on_the_command_line(vector_bags):
    cli("train-classifier", vector_bags, "--negative-label", "0", "-o", "m.h5")
    assert "cannot certify 98%" in cli("set-thresholds", "m.h5", "--min-recall", 0.98, "-o", "strict.h5").stderr
    mmil.set_thresholds("m.h5", "all.h5", thresholds="1=0")
    point = json.loads(cli("info", "all.h5", "--json").stdout)["thresholds"]["1"]
    assert [point[key] for key in ("threshold", "recall", "bags", "false_alarms")] == [0, 1, 30, 30]
    assert "1: threshold 0 catches 100.0% of 30 held-out bags" in cli("info", "all.h5").stdout
    for text in ("", "1", "2=0.5", "1=high", "1=nan", "1=1.5", "1=0.1,1=0.2"):
        with pytest.raises(mmil.InputError, match="--thresholds"):
            mmil.set_thresholds("m.h5", "bad.h5", thresholds=text)
    with pytest.raises(mmil.InputError, match="is an input"):
        mmil.set_thresholds("m.h5", "m.h5", min_recall=0.9)


def test_one_class_s_threshold_leaves_the_others_as_they_were():
    decision = adjustable(NEGATIVE_AS_A_CLASS, 2)
    decision.thresholds[1] = 0.2
    assert decision(np.array([[0.45, 0.15], [0.3, 0.25], [0.3, 0.1]])).tolist() == [[1, 0], [0, 1], [0, 0]]


def test_where_every_bag_gets_a_class_a_threshold_favours_one():
    scores = np.array([[0.5, 0.3, 0.2], [0.5, 0.1, 0.4], [0.3, 0.1, 0.6], [0.1, 0.1, 0.8]])

    def labels(*thresholds):
        return Decision(True, np.array(thresholds), exactly_one=True)(scores).nonzero()[1].tolist()

    assert labels(np.inf, 0.25, np.inf) == [1, 0, 2, 2]
    assert labels(np.inf, 0.25, 0.7) == [1, 0, 0, 2]
    assert labels(0.9, 0.9, 0.9) == [0, 0, 2, 2]


def test_a_model_of_one_class_a_bag_takes_thresholds_but_no_min_recall():
    bags = parts("a", 90, 0)
    with pytest.raises(mmil.InputError, match="--negative-label"):
        mmil.train_classifier(bags, "m.h5", min_recall=0.9)
    model = mmil.set_thresholds(mmil.train_classifier(bags, "m.h5", epochs=3), "wary.h5", thresholds="crack=0.1")
    rows = read_csv(mmil.predict(bags, "p.csv", model=model))
    assert [row["label"] == "crack" for row in rows] == [float(row["score:crack"]) >= 0.1 for row in rows]
    points = json.loads(cli("info", model, "--json").stdout)["thresholds"]
    assert [(point["threshold"], point["negatives"]) for point in points.values()] == [
        (0.1, 60),
        (None, 60),
        (None, 60),
    ]
    with pytest.raises(mmil.InputError, match="--negative-label"):
        mmil.set_thresholds(model, "other.h5", min_recall=0.9)


def test_thresholds_suit_the_mix_that_a_sample_stands_for():
    rng = np.random.default_rng(0)

    def bags(name, rare, common):
        labels = ["a;b"] * rare + ["b"] * (common // 2) + ["c"] * (common // 2)
        rows = [(i, y, *(rng.normal(size=3) + [2 * (c in y) for c in "abc"])) for i, y in enumerate(labels)]
        return mmil.import_(write_csv(f"{name}.csv", ("bag", "label", "f0", "f1", "f2"), *rows), f"{name}.h5")

    def false_alarms(stands_for):
        rows = [(i, "train", 1 if i < 100 else stands_for) for i in range(200)]
        split = write_csv("split.csv", ("name", "split", "stands_for"), *rows)
        model = mmil.train_classifier(sample, "m.h5", classifier="svm", split=split)
        return sum("a" in row["label"] for row in read_csv(mmil.predict(new, "p.csv", model=model))[100:])

    sample, new = bags("sample", 100, 100), bags("new", 100, 2000)
    assert false_alarms(20) < 100 < 200 < false_alarms(1)

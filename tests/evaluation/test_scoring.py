import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from mmil.cli.figures import evaluation_text
from mmil.data.catalog import Bag, Image, TrueBox
from mmil.data.tags import Truth
from mmil.evaluation.classification import _rankings, classification_figures
from mmil.evaluation.outcome import Outcome
from mmil.evaluation.words import Pair, word_figures
from mmil.metrics import intervals
from mmil.metrics.intervals import Figure
from mmil.metrics.ranking import auroc, average_precision, weighted_auroc, weighted_average_precision


def test_average_precision_by_hand():
    # Hits at ranks 1, 3 and 6, once the bag labelled 0 is dropped: precisions 1, 2/3 and 1/2.
    eleven, area = average_precision(np.arange(7.0)[::-1], np.array([1, -1, 0, 1, -1, -1, 1]))
    assert eleven == pytest.approx((4 * 1 + 3 * 2 / 3 + 4 / 2) / 11)
    assert area == pytest.approx((1 + 2 / 3 + 1 / 2) / 3)


def test_recall_of_exactly_three_tenths_counts():
    labels = np.array([1] * 3 + [-1] * 10 + [1] * 7)
    assert average_precision(-np.arange(20.0), labels)[0] == pytest.approx((4 + 7 / 2) / 11)


@given(
    st.lists(st.tuples(st.integers(0, 5), st.sampled_from([1, -1])), min_size=1).filter(
        lambda p: max(y for _, y in p) > 0
    )
)
def test_average_precision_equals_its_slow_twin_with_ties(pairs):
    scores, labels = np.array(pairs).T
    points = [((labels[scores >= t] > 0).mean(), (labels[scores >= t] > 0).sum()) for t in set(scores)]
    best = [max(p for p, hits in points if 10 * hits >= tenth * (labels > 0).sum()) for tenth in range(11)]
    assert average_precision(scores, labels)[0] == pytest.approx(np.mean(best))


def test_accuracies_and_confusion_by_hand():
    truth, guess = [0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 0]
    scores = np.eye(2)[guess]
    figures = classification_figures(scores, scores > 0, 2 * np.eye(2)[truth] - 1, ["a", "b"], "", np.arange(6))
    assert figures["accuracy"] == pytest.approx(4 / 6)
    assert figures["mean_class_accuracy"] == pytest.approx((3 / 4 + 1 / 2) / 2)
    assert figures["confusion"] == {"classes": ["a", "b"], "counts": [[3, 1], [1, 1]]}
    assert figures["classes"]["b"]["precision"] == 0.5
    assert figures["auroc"] == pytest.approx(0.625)
    low, high = figures["intervals"]["accuracy"]
    assert low < 4 / 6 < high
    own = figures["class_intervals"]["a"]
    for name, right, of in (("recall", 3, 4), ("specificity", 1, 2)):
        assert own[name] == pytest.approx([*binomtest(right, of).proportion_ci()], abs=0.03)
    assert own["auroc"][0] < 0.625 < own["auroc"][1]


@given(st.lists(st.tuples(st.integers(0, 4), st.sampled_from([-1, 0, 1]))))
def test_auroc_equals_scikit_learn_s_with_ties(bags):
    scores, labels = np.array([*bags, (2, 1), (3, -1)]).T
    assert auroc(scores, labels) == pytest.approx(roc_auc_score(labels[labels != 0], scores[labels != 0]))


@given(st.lists(st.tuples(st.integers(0, 4), st.sampled_from([-1, 0, 1]), st.integers(1, 3))))
def test_a_weight_counts_as_so_many_copies(bags):
    scores, labels, copies = np.array([*bags, (2, 1, 1), (3, -1, 2)]).T
    weighted, repeated = (scores, labels, copies[:, None]), (scores.repeat(copies), labels.repeat(copies))
    assert weighted_auroc(*weighted)[0] == pytest.approx(auroc(*repeated))
    assert np.ravel(weighted_average_precision(*weighted)) == pytest.approx(average_precision(*repeated))


@pytest.mark.parametrize(("right", "of"), [(6, 6), (0, 6), (1, 1), (7, 10), (45, 50), (150, 300)])
def test_the_interval_of_a_share_is_clopper_and_pearson_s(right, of):
    interval = Figure.of_rates(np.arange(of) < right, np.ones(of)).interval(np.arange(of))
    assert interval == pytest.approx(binomtest(right, of).proportion_ci(), abs=0.025)


def perfect(groups):
    """Bags of two classes, each with one object, on which the model makes no mistake."""
    truth, box = np.arange(len(groups)) * 2 // len(groups), (0, 0, 10, 10)
    bags = [
        Bag("", (Image("", objects=(TrueBox("ab"[c], box, False),), size=(100, 100)),), group)
        for c, group in zip(truth, groups, strict=True)
    ]
    scores, boxes = np.eye(2)[truth], np.tile(box, (len(bags), 2, 1))
    columns = {"scores": scores, "decided": scores > 0, "labels": 2 * scores - 1, "boxes": boxes}
    return Outcome(bags, ["a", "b"], "", columns | {"image": np.zeros((len(bags), 2), int)})


@pytest.mark.parametrize("groups", [[""] * 6, np.repeat([*"uvwxyz"], 20).tolist()])
def test_six_right_of_six_bags_or_groups_is_54_to_100_for_every_figure(groups):
    figures = perfect(groups).figures()
    assert len(figures["intervals"]) == 10
    for name, interval in figures["intervals"].items():
        low = 0.54 * (10.5 / 11 if name == "map" else 1)  # at full recall, one more bag could halve the precision
        assert (figures[name], *interval) == pytest.approx((1, low, 1), abs=0.01)
    assert figures["chance"] == dict.fromkeys(figures["intervals"], 0.5) | {"corloc": 0, "pointing": 0}
    del figures["class_intervals"]
    assert perfect(groups).figures(intervals=False) == figures | {"intervals": {}}


def test_intervals_cover_the_truth_when_the_bags_of_a_group_err_together():
    def simulated(groups, seed):
        rng, unit = np.random.default_rng(seed), np.arange(groups).repeat(5)
        truth = np.eye(2)[(unit % 4 == 0).astype(int)]
        scores = 1.5 * truth + rng.normal(size=(groups, 2))[unit] + rng.normal(0, 0.3, truth.shape)
        decided = scores == scores.max(axis=1, keepdims=True)
        return classification_figures(scores, decided, 2 * truth - 1, "ab", "", unit if groups < 100 else None)

    truth, tests = simulated(20_000, 0), [simulated(20, seed)["intervals"] for seed in range(1, 31)]
    for name in tests[0]:
        low, high = np.array([test[name] for test in tests]).T
        assert ((low <= truth[name]) & (truth[name] <= high)).mean() >= 0.9
        assert (high - low).mean() < 0.65  # the rarer class has only five groups


def test_wary_average_precision_by_hand():
    # Hits at ranks 1, 3 and 6 of 8. Without themselves, their precisions are 1, 1/2 and 2/5; P(1) becomes 3/8.
    labels = np.array([1, -1, 1, -1, -1, 1, -1, -1])
    eleven, area = weighted_average_precision(-np.arange(8.0), labels, np.ones((8, 1)), wary=True)
    assert (*eleven, *area) == pytest.approx(((4 + 3 / 2 + 3 * 2 / 5 + 3 / 8) / 11, (1 + 1 / 2 + 2 / 5) / 3))


@pytest.mark.parametrize("lead", [2, 3])
def test_the_interval_of_map_holds_with_five_test_bags_of_each_of_many_classes(lead, monkeypatch):
    def simulated(each, seed):
        truth = np.eye(12)[np.arange(12 * each) % 12]
        scores = lead * truth + np.random.default_rng(seed).normal(size=truth.shape)
        return _rankings(scores, 2 * truth - 1, "abcdefghijkl", np.arange(60) if each == 5 else None)

    monkeypatch.setattr(intervals, "_MOST_RESAMPLES", 200)
    truth, tests = simulated(2000, 0), [simulated(5, seed)["intervals"] for seed in range(1, 31)]
    for name in ("map", "map_area"):
        low, high = np.array([test[name] for test in tests]).T
        assert ((low <= truth[name]) & (truth[name] <= high)).mean() >= 0.9
        assert (high - low).mean() < 0.4


def test_the_negative_label_counts_in_the_means_of_decisions_but_not_of_scores():
    truth, guess = [0, 0, 2, 2, 2, 2, 1, 1], [0, 0, 0, 0, 0, 2, 1, 2]
    scores, labels = np.eye(3)[guess, :2], 2 * np.eye(3)[truth, :2] - 1
    figures = classification_figures(scores, scores > 0, labels, ["a", "b"], "good", np.arange(8))
    assert figures["classes"]["good"] == {"bags": 4, "precision": 1 / 2, "recall": 1 / 4, "accuracy": 1 / 4}
    assert figures["recall"] == figures["mean_class_accuracy"] == pytest.approx((1 + 1 / 2 + 1 / 4) / 3)
    assert figures["precision"] == pytest.approx((2 / 5 + 1 + 1 / 2) / 3)
    assert (figures["specificity"], figures["auroc"]) == (3 / 4, 3 / 4)
    chance = {"accuracy": 1 / 2, "mean_class_accuracy": 1 / 3, "recall": 1 / 3, "specificity": 3 / 4, "map": 1 / 4}
    assert {name: figures["chance"][name] for name in chance} == pytest.approx(chance)
    counts = {"bags": 8, "seen": 0, "include_seen": False, "unlisted": 3, "skipped": 0}
    closing, _, header, accuracy, *_ = evaluation_text(counts | figures)
    assert closing == "8 bags scored; 3 labelled bags not in the split, so neither trained on nor scored"
    assert (header.split()[-1], accuracy.split()[-1]) == ("guessing", "50.00")


def test_words_and_pairs_beside_the_commonest_tag_in_a_fixed_box():
    whole, corner = [0, 0, 100, 100], [0, 0, 10, 10]
    truth = Truth([{"cat": [(0, whole)]}, {"cat": [(0, corner)]}, {"cat": []}, {"dog": [(0, corner)]}], {})
    tops = {0: [Pair("cat", corner)], 1: [Pair("cat", corner)], 2: [], 3: [Pair("dog", corner)]}
    figures = word_figures(truth, tops, [Bag("", (Image("", size=(100, 100)),))] * 4)
    assert (figures["word_accuracy"], figures["pair_accuracy"]) == (3 / 4, 2 / 3)
    assert figures["chance"] == {"word_accuracy": 3 / 4, "pair_accuracy": 1 / 3}
    assert figures["classes"]["cat"] == {"bags": 3, "word_accuracy": 2 / 3, "pair_accuracy": 1 / 2}


def test_the_interval_of_very_many_bags_is_the_normal_one():
    hits = np.arange(40_000) % 5 > 0
    low, high = Figure.of_rates(hits, np.ones(len(hits))).interval(np.arange(len(hits)))
    half = 1.96 * (0.8 * 0.2 / 40_000) ** 0.5
    assert (0.8 - low, high - 0.8) == pytest.approx((half, half), rel=0.25)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from liblinear import liblinearutil

from mmil.compute.halves import as_rows, narrow, products, widen
from mmil.svm import crammer_singer, liblinear, one_vs_rest, span


def objective(weights, x, labels, costs):
    scores = x.astype(float) @ weights[:, : x.shape[1]].T.astype(float)
    losses = [max(s[k] + (k != y) - s[y] for k in range(len(s))) for s, y in zip(scores, labels, strict=True)]
    return 0.5 * (weights.astype(float) ** 2).sum() + costs @ losses


def problem(seed, count=3000, width=40, classes=5):
    """Mostly class 0, as in MMDL, and far from separable."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(classes, size=count) * (rng.random(count) < 0.15)
    x = rng.normal(size=(classes, width))[labels] * 0.4 + rng.normal(size=(count, width)) + 0.3
    return (x / np.linalg.norm(x, axis=1, keepdims=True)).astype(np.float16), labels


def solve(x, labels, costs, classes, tolerance=0.01, start=None):
    return crammer_singer.solve(as_rows(x), labels, costs, classes, tolerance, np.random.default_rng(0), start)


def test_two_points_by_hand():
    # With w_1 = -w_0 = u: P = u^2 + 2 c max(0, 1 - 2 u), least at u = min(2 c, 1/2).
    x, labels = np.array([[-1.0], [1.0]]), np.array([0, 1])
    for cost, u in ((0.1, 0.2), (5.0, 0.5)):
        np.testing.assert_allclose(solve(x, labels, np.full(2, cost), 2, 1e-4).weights[:, 0], [-u, u], atol=1e-4)


@pytest.mark.parametrize(("seed", "classes", "cost"), [(0, 5, 0.5), (1, 2, 0.5), (2, 11, 0.05), (3, 3, 5.0)])
def test_objective_is_within_the_tolerance_of_liblinears(seed, classes, cost):
    x, labels = problem(seed, classes=classes)
    costs = np.full(len(x), cost)
    model = liblinearutil.train(labels, x.astype(float), f"-s 4 -c {cost} -e 0.0001 -q")
    theirs = np.zeros((classes, x.shape[1]))
    theirs[model.get_labels()] = np.ctypeslib.as_array(model.w, (x.shape[1], classes)).T
    ours = solve(x, labels, costs, classes)
    assert ours.objective == pytest.approx(objective(ours.weights, x, labels, costs), rel=1e-4)
    assert 0.999 <= ours.objective / objective(theirs, x, labels, costs) <= 1.01
    np.testing.assert_allclose(solve(x, labels, costs, classes, 1e-4).weights[:, :40], theirs, atol=0.06)


def test_the_liblinear_route_keeps_class_order_costs_and_empty_classes():
    x, labels = problem(4, classes=4)
    labels = np.array([3, 0, 4, 1])[labels]  # met out of order, and none of class 2
    by_class, used = np.array([0.5, 0.5, 0.5, 0.05, 0.5]), np.arange(100, len(x))
    weights, value = liblinear.solve(as_rows(x), labels, used, by_class, np.random.default_rng(0))
    assert value == pytest.approx(objective(weights, x[used], labels[used], by_class[labels[used]]), rel=1e-4)
    assert not weights[2].any()
    assert value == pytest.approx(solve(x[used], labels[used], by_class[labels[used]], 5).objective, rel=0.05)


def test_a_warm_start_reaches_the_optimum_of_the_changed_problem():
    x, labels = problem(5)
    first = solve(x, labels, np.full(len(x), 0.5), 5)
    rng = np.random.default_rng(1)
    labels = np.where(rng.random(len(x)) < 0.05, rng.integers(5, size=len(x)), labels)
    costs = rng.choice([0, 0.1, 0.5, 1], len(x))
    warm = solve(x, labels, costs, 5, 1e-3, first)
    assert objective(warm.weights, x, labels, costs) == pytest.approx(
        solve(x, labels, costs, 5, 1e-4).objective, rel=1.1e-3
    )


def test_rows_of_zeros_cost_their_full_loss():
    x, labels = problem(6, count=200)
    x[:50] = 0
    costs = np.full(200, 0.5)
    assert solve(x, labels, costs, 5, 1e-3).objective == pytest.approx(
        solve(x[50:], labels[50:], costs[50:], 5, 1e-3).objective + 25, rel=2e-3
    )


@given(st.integers(0, 13), st.integers(1, 8), st.integers(1, 70))
def test_products_equal_numpys(count, codes, width):
    rng = np.random.default_rng(count)
    rows = as_rows(rng.normal(size=(9, width)))
    weights, chosen = rng.normal(size=(codes, rows.shape[1])).astype(np.float32), rng.integers(9, size=count)
    np.testing.assert_allclose(products(rows, chosen, weights), rows[chosen].astype(float) @ weights.T, atol=1e-4)


def test_every_finite_half_converts_as_in_numpy():
    halves = np.arange(2**16 - 3, dtype=np.uint16).view(np.float16)
    halves = halves[np.isfinite(halves)][:-1]
    np.testing.assert_array_equal(widen(halves), halves.astype(np.float32))
    singles = halves.astype(np.float32) * np.float32(0.7)
    np.testing.assert_array_equal(narrow(singles), singles.astype(np.float16))


def test_one_svm_for_two_classes_is_what_each_would_get_alone():
    rng, side = np.random.default_rng(0), np.where(np.arange(90) % 3, 1, -1)
    rows, fold = as_rows(rng.normal(size=(90, 5)) + side[:, None] / 2), np.arange(90) // 30
    weights, _, scores = one_vs_rest.fit(rows, np.column_stack([side, -side]), fold, (0.5,), 0, 1)
    second, _, its_scores = one_vs_rest.fit(rows, -side[:, None], fold, (0.5,), 0, 1)
    np.testing.assert_allclose(weights, [-second[0], second[0]], atol=1e-4)
    np.testing.assert_allclose(scores, np.hstack([-its_scores, its_scores]), atol=1e-4)


def test_many_classes_of_long_rows_are_fitted_in_their_span_to_the_same_scores(monkeypatch):
    rng, truth = np.random.default_rng(0), np.arange(120) % 20
    x = (rng.normal(size=(20, 400))[truth] + rng.normal(size=(120, 400))) / 28
    x[100] = x[0]  # a copy
    rows, labels, fold = as_rows(x), np.where(np.eye(20)[truth], 1, -1), np.arange(120) // 40
    assert span.pays(rows, 20)
    monkeypatch.setattr(one_vs_rest, "_TOLERANCE", 1e-4)
    weights, cost, scores = one_vs_rest.fit(rows, labels, fold, (0.5, 5), 0, 2)
    monkeypatch.setattr(span, "pays", lambda *_: False)
    plain = one_vs_rest.fit(rows, labels, fold, (0.5, 5), 0, 2)
    assert cost == plain[1]
    np.testing.assert_allclose(weights, plain[0], atol=0.01)
    np.testing.assert_allclose(scores, plain[2], atol=0.02)

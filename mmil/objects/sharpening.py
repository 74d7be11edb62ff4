"""Sharpen the grown maps against the very tokens that they get wrong.

A discriminant of means also answers to whatever is merely striking, such as text burnt into a scan. So it is fitted
once more, to a sample of tokens that favours its own strong responses:

    sum over stand-ins (coverage - w . x) ** 2  +  NEGATIVE * sum over the rest max(0, w . x) ** 2  +  RIDGE * |w| ** 2

Aiming at a token's coverage, and not at 1, keeps a small object's map narrow. Pieces of a map that hold no good match
may be further objects, so they count for nothing.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from mmil.compute.threads import in_order
from mmil.features.scaling import unit, whitening
from mmil.objects.growing import Showing, noise_of, says, stand_ins

_NEGATIVE, _RIDGE = 3.0, 0.5
_CUTS, _UNSURE = (0.35, 0.5), 0.3  # shares of a map's peak
_TOKENS, _EACH = 60_000, (16, 128)  # in all, and the bounds for one image
_ITERATIONS, _WHITENING_RIDGE = 20, 0.5
_SHARE = 0.65  # of the result; the rest is the grown discriminant, which errs on the other side


class _Sample(NamedTuple):
    """Tokens (n, D) of one image, and for each class (n, C) their target and weights."""

    tokens: np.ndarray
    coverage: np.ndarray
    inside: np.ndarray  # adds up to about 1 for each of the image's classes
    outside: np.ndarray  # the share of the image that it stands for


def sharpen(weights: np.ndarray, images: Sequence[Showing], covariance: np.ndarray, jobs: int | None) -> np.ndarray:
    """Discriminants (D, C) like `weights`, which `grow` gave for the same images."""
    from scipy.optimize import minimize

    noise, each = noise_of(images, weights, jobs), int(np.clip(_TOKENS // len(images), *_EACH))
    samples = in_order(partial(_sample, weights, noise, each), list(enumerate(images)), jobs)
    tokens, coverage, inside, outside = map(np.concatenate, zip(*samples, strict=True))
    say = says(images).repeat(each, axis=0)
    inside, outside = inside * say, _NEGATIVE * outside * (say + np.float32(1 / len(images)))
    basis = whitening(covariance, _WHITENING_RIDGE)
    tokens = tokens @ basis

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        scores = tokens @ flat.astype(np.float32).reshape(weights.shape)
        errors, raised = scores - coverage, np.maximum(scores, 0)
        pulls, pushes = inside * errors, outside * raised
        loss = (pulls * errors + pushes * raised).sum(dtype=np.float64) + _RIDGE * flat @ flat
        return loss, 2 * ((tokens.T @ (pulls + pushes)).ravel() + _RIDGE * flat)

    best = minimize(objective, np.zeros(weights.size), jac=True, method="L-BFGS-B", options={"maxiter": _ITERATIONS}).x
    sharp = unit((basis @ best.reshape(weights.shape)).T.astype(np.float32))
    return unit(_SHARE * sharp + (1 - _SHARE) * weights.T).T


def _sample(weights: np.ndarray, noise: np.ndarray, count: int, numbered: tuple[int, Showing]) -> _Sample:
    number, image = numbered
    tokens, own = image.spread.reshape(-1, len(weights)), image.classes
    responses = tokens @ weights
    coverage, known = np.zeros_like(responses), np.tile(image.absent, (len(tokens), 1))
    coverage[:, own] = stand_ins(image, weights, noise, _CUTS).reshape(len(own), len(tokens)).T
    weak = responses[:, own] <= _UNSURE * responses[:, own].max(axis=0)
    known[:, own] = weak | (coverage[:, own] > 0) | np.array([given.complete for given in image.given], bool)
    inside = coverage / np.maximum(coverage.sum(axis=0), 0.1)
    parts = np.ones(len(tokens)), np.maximum(responses.max(axis=1), 0).astype(float) ** 2, inside.sum(axis=1)
    odds = np.sum([part / (part.sum() + 1e-12) for part in parts], axis=0)
    drawn = np.random.default_rng(number).choice(len(tokens), count, p=odds / odds.sum())
    stands_for = (odds.sum() / (count * odds[drawn, None])).astype(np.float32)
    outside = known[drawn] * (1 - coverage[drawn]) / np.float32(len(tokens))
    return _Sample(tokens[drawn], coverage[drawn], stands_for * inside[drawn], stands_for * outside)

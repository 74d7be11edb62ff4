"""Compare two models' 11-point mAP on the same images, with a paired interval."""

from pathlib import Path

import numpy as np

import mmil
from mmil.data.catalog import Catalog
from mmil.evaluation.summary import units_of
from mmil.metrics.intervals import resampled
from mmil.metrics.ranking import weighted_average_precision


def scores_of(stores: list[Path], model: Path) -> np.ndarray:
    """(B, C), of all the stores' bags."""
    table = mmil.predict(stores, model.with_name("predictions.csv"), model=model)
    return np.loadtxt(table, delimiter=",", skiprows=1, usecols=2 + np.arange(len(mmil.load(model).classes)))


class Paired:
    """Scores are (folds, B, C). Each fold is scored on its `tested` (folds, B) bags, and the mAPs are averaged."""

    def __init__(self, catalog: Catalog, tested: np.ndarray) -> None:
        self._labels, self._unit = catalog.labels * tested[:, :, None], units_of(catalog.bags, catalog.labels)

    def _each_fold(self, scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
        each = [
            [weighted_average_precision(*columns, weights)[0] for columns in zip(own.T, labels.T, strict=True)]
            for own, labels in zip(scores, self._labels, strict=True)
        ]
        return 100 * np.mean(each, axis=1)

    def mean_ap(self, scores: np.ndarray) -> float:
        return self._each_fold(scores, np.ones((len(self._unit), 1))).mean()

    def versus(self, ours: np.ndarray, theirs: np.ndarray) -> str:
        """Their mAP, and by how much ours is higher: in all, its 95% interval, and in each fold."""

        def gains(weights: np.ndarray) -> np.ndarray:
            return self._each_fold(ours, weights) - self._each_fold(theirs, weights)

        low, high = np.percentile(resampled(lambda weights: gains(weights).mean(axis=0), self._unit), [2.5, 97.5])
        each = gains(np.ones((len(self._unit), 1)))[:, 0]
        return f"{self.mean_ap(theirs):.2f}, less by {each.mean():+.2f} ({low:+.2f} to {high:+.2f}) {each.round(2)}"

    def show_joint(self, title: str, joint: np.ndarray, regions: np.ndarray, keywords: np.ndarray) -> None:
        print(f"{title}: joint {self.mean_ap(joint):.2f}")
        for rival, theirs in (("regions", regions), ("keywords", keywords), ("their mean", (regions + keywords) / 2)):
            print(f"  {rival} {self.versus(joint, theirs)}", flush=True)

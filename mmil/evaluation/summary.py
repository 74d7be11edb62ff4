"""Figures as the dictionary that `evaluate --json` prints."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from mmil.data import splits
from mmil.data.catalog import Bag, Catalog
from mmil.metrics.intervals import Figure


def units_of(bags: Sequence[Bag], labels: np.ndarray | None = None) -> np.ndarray:
    """What intervals resample: a number for each bag, which those of one group and near-copies share."""
    return splits.units(Catalog("", [], list(bags), np.zeros((len(bags), 0)) if labels is None else labels))


def summary(figures: Mapping[str, Figure], chance: Mapping[str, float], unit: np.ndarray | None) -> dict[str, Any]:
    """Each figure that the bags can give, with what guessing would score, and its interval if `unit` is given."""
    given = {name: figure for name, figure in figures.items() if figure.share.any()}
    return {name: figure.value for name, figure in given.items()} | {
        "intervals": {} if unit is None else {name: figure.interval(unit) for name, figure in given.items()},
        "chance": {name: float(chance[name]) for name in given},
    }


def by_class(classes: Sequence[str], figures: Mapping[str, Figure]) -> dict[str, dict[str, float]]:
    """Each class's values. A figure may stop short of the last class, which is then the negative label."""
    values = {key: dict(zip(classes, figure.each.tolist(), strict=False)) for key, figure in figures.items()}
    return {
        name: {key: each[name] for key, each in values.items() if not np.isnan(each.get(name, np.nan))}
        for name in classes
    }


def merged(figures: dict[str, Any], more: dict[str, Any]) -> dict[str, Any]:
    """Two summaries as one."""
    return figures | {
        name: merged(figures[name], value) if isinstance(figures.get(name), dict) else value
        for name, value in more.items()
    }

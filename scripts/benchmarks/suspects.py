"""How many wrong labels does `dump --table suspects` put first, and how many does cleanlab, on the same scores?

python scripts/benchmarks/suspects.py FEATURES.h5 FOLDER [SEEDS]        needs: pip install cleanlab

In 5% of the bags, one class is swapped for a random other. A model is trained on that, and scores every bag by a fit
that did not see it, as in `mmil run`.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import mmil
from mmil.data.tables import table_bytes
from mmil.stores.reading import Store

FLIPPED, READ = 0.05, 0.075


def flipped_predictions(features: Path, folder: Path, seed: int) -> tuple[Path, np.ndarray]:
    """The wrong labels are handed over as corrections, which spares a copy of the features."""
    with Store(features) as store:
        catalog, rng = store.catalog, np.random.default_rng(seed)
    some_class = np.flatnonzero((catalog.labels > 0).any(axis=1))
    flipped, rows = rng.choice(some_class, round(FLIPPED * len(catalog.bags)), replace=False), [("name", "label")]
    for bag in flipped:
        present, absent = np.flatnonzero(catalog.labels[bag] > 0), np.flatnonzero(catalog.labels[bag] < 0)
        rows += [
            (catalog.bags[bag].name, catalog.classes[c]) for c in (*rng.permutation(present)[1:], rng.choice(absent))
        ]
    (table := folder / f"flips{seed}.csv").write_bytes(table_bytes(rows))
    model = mmil.train_classifier(features, folder / f"model{seed}.h5", corrections=table, labels_only=True)
    return mmil.predict(features, folder / f"predictions{seed}.h5", model=model, held_out=True), flipped


def cleanlab_rankings(labels: np.ndarray, scores: np.ndarray) -> dict[str, np.ndarray]:
    from cleanlab import multilabel_classification, rank

    if ((labels > 0).sum(axis=1) == 1).all():
        quality, given = rank.get_label_quality_scores, labels.argmax(axis=1)
    else:  # it knows no class to be ignored, so there the model is taken to be right
        quality = multilabel_classification.get_label_quality_scores
        given = [np.flatnonzero(row).tolist() for row in np.where(labels == 0, scores > 0.5, labels > 0)]
    methods = "self_confidence", "normalized_margin", "confidence_weighted_entropy"
    return {f"cleanlab {method}": np.argsort(quality(given, scores, method=method)) for method in methods}


def main(features: Path, folder: Path, seeds: int) -> None:
    from sklearn.metrics import average_precision_score

    from mmil.evaluation.suspects import suspects

    for seed in range(seeds):
        predictions, flipped = flipped_predictions(features, folder, seed)
        with Store(predictions) as store:  # as if the user's own files had these labels
            store.catalog = replace(store.catalog, bags=[bag._replace(corrected="") for bag in store.catalog.bags])
            rankings = {"mmil": np.array([each.index for each in suspects(store)])}
            rankings |= cleanlab_rankings(store.catalog.labels, store.array("bags/scores"))
        for name, order in rankings.items():
            wrong = np.isin(order, flipped)
            found, precision = (
                wrong[: int(READ * len(order))].sum(),
                average_precision_score(wrong, -np.arange(len(order))),
            )
            print(f"seed {seed}  {name:37} {found} of {len(flipped)} in the first {READ:.1%}, AP {precision:.3f}")


if __name__ == "__main__":
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if len(sys.argv) > 3 else 3)

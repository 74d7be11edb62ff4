"""Are 150 labels chosen by `dump --table uncertain` worth 300 random ones?

python scripts/benchmarks/uncertain.py FEATURES.h5 FOLDER [SEEDS [CLASSIFIER]]

30% of each class tests. Both sides start from the same 2 labels a class, and the other labels are withdrawn by a table
of corrections. The loop then trains, predicts and labels the first 40 of the list, until it has 150.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import mmil
from mmil.data.tables import table_bytes
from mmil.evaluation.uncertain import uncertain
from mmil.stores.reading import Store

START, BATCH, CHOSEN, RANDOM = 2, 40, 150, 300


def compare(features: Path, folder: Path, seed: int, classifier: str) -> None:
    with Store(features) as store:
        names, classes, rng = store.catalog.names, store.catalog.labels.argmax(axis=1), np.random.default_rng(seed)
    split = mmil.split(features, folder / "split.csv", test_fraction=0.3, seed=seed)
    parts = dict(line.rsplit(",", 1) for line in split.read_text().splitlines())
    pool = rng.permutation([i for i, name in enumerate(names) if parts[name] == "train"])
    start = [bag for c in np.unique(classes) for bag in pool[classes[pool] == c][:START].tolist()]

    def trained(labelled: list[int]) -> Path:
        rows = [("name", "action", "label"), *((names[bag], "changed", "") for bag in sorted({*pool} - {*labelled}))]
        (table := folder / "withdrawn.csv").write_bytes(table_bytes(rows))
        options = {"classifier": classifier, "labels_only": classifier == "network", "seed": seed}
        return mmil.train_classifier(features, folder / "model.h5", split=split, corrections=table, **options)

    labelled = start
    while len(labelled) < CHOSEN:
        predictions = mmil.predict(features, folder / "predictions.h5", model=trained(labelled))
        print(f"seed {seed}  {len(labelled)} chosen: {mmil.evaluate(predictions)['accuracy']:.1%}", flush=True)
        with Store(predictions) as store:  # as if the user's own files had no label for them
            store.catalog = replace(store.catalog, bags=[bag._replace(corrected="") for bag in store.catalog.bags])
            labelled = labelled + [each.index for each in uncertain(store)[: min(BATCH, CHOSEN - len(labelled))]]
    at_random = start + [bag for bag in pool.tolist() if bag not in start]
    for how, bags in (("chosen", labelled), ("random", at_random[:RANDOM]), ("random", at_random[:CHOSEN])):
        print(
            f"seed {seed}  {len(bags)} {how}: {mmil.evaluate(features, model=trained(bags))['accuracy']:.1%}",
            flush=True,
        )


if __name__ == "__main__":
    Path(sys.argv[2]).mkdir(parents=True, exist_ok=True)
    for number in range(int(sys.argv[3]) if len(sys.argv) > 3 else 5):
        compare(Path(sys.argv[1]), Path(sys.argv[2]), number, sys.argv[4] if len(sys.argv) > 4 else "network")

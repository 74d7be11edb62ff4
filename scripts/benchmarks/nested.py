"""The network on the classic sets, with its setting chosen anew in each training fold, by that fold's held-out bags.

python scripts/benchmarks/nested.py FOLDER_OF_PRTOOLS_FILES [SEED]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import mmil
from mmil.data import splits
from mmil.sources.splitting import write_split
from mmil.stores.reading import Store

SETTINGS = [{}, {"pooling": "log"}, {"pooling": "max"}, {"pooling": "avg"}, {"hidden": 32}, {"learning_rate": 1e-3}]


def trial(features, split, options):
    """The accuracy on held-out training bags, and on the test bags."""
    model = mmil.train_classifier(features, split.with_name("model.h5"), split=split, **options)
    held_out = mmil.load(model).held_out_scores
    inner = np.mean(held_out.scores.argmax(axis=1) == held_out.labels.argmax(axis=1))
    return inner, mmil.evaluate(features, model=model, split=split)["accuracy"]


rows, rng = [], np.random.default_rng(int(sys.argv[2]) if sys.argv[2:] else 0)
with tempfile.TemporaryDirectory() as folder:
    for name in ("musk1", "musk2", "elephant", "fox", "tiger"):
        features, split = mmil.import_(Path(sys.argv[1], f"{name}.mat"), Path(folder, "f.h5")), Path(folder, "s.csv")
        with Store(features) as store:
            catalog = store.catalog
        fold, each = splits.folds(catalog.labels, splits.units(catalog), 10, rng), []
        for number in range(10):
            write_split(catalog, fold != number, fold == number, split, features)
            inner, outer = np.transpose([trial(features, split, options) for options in SETTINGS])
            each.append([outer[inner == inner.max()].mean(), *outer])  # so that a tie does not favour the default
        rows.append(100 * np.average(each, axis=0, weights=np.bincount(fold)))
        print(f"{name}: nested {rows[-1][0]:.1f}; each setting, the default first: {rows[-1][1:].round(1)}", flush=True)
print(f"mean: nested {np.mean(rows, axis=0)[0]:.1f}; each setting: {np.mean(rows, axis=0)[1:].round(1)}")

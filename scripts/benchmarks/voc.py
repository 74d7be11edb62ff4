"""The region, keyword and joint networks and the pairs, trained on a VOC folder's train and scored on its val.

mmil extract VOC_FOLDER -o features.h5
mmil crawl-keywords VOC_FOLDER --source CAPTIONS.csv -o keywords.h5
python scripts/benchmarks/voc.py features.h5 keywords.h5 SYNONYMS.json [probe|layers|keywords|joint|eq6|pairs]...
"""

import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path

import h5py
import numpy as np
from paired import Paired, scores_of

import mmil
from mmil.stores.reading import Store

features, keywords, synonyms = map(Path, sys.argv[1:4])
with Store(features) as store:
    paired = Paired(store.catalog, np.array([[bag.split == "test" for bag in store.catalog.bags]]))


def show(title, result):
    names = [name for name in ("map", "word_accuracy", "pair_accuracy") if name in result]
    cells = [
        "{} {:.2f} ({:.1f} to {:.1f})".format(n, *100 * np.array([result[n], *result["intervals"][n]])) for n in names
    ]
    print(f"{title}: {', '.join(cells)}", flush=True)


@cache
def scores(*stores, **options):
    model = mmil.train_classifier(stores, folder / "m.h5", labels_only=features in stores, **options)
    return scores_of(stores, model)[None]


def probe():
    show("probe", mmil.evaluate(features, model=mmil.train_classifier(features, folder / "m.h5", classifier="svm")))


def layers():
    print(f"regions, log: {paired.mean_ap(scores(features)):.2f}")
    for pooling in ("max", "avg", "none"):
        print(f"  {pooling}: {paired.versus(scores(features), scores(features, pooling=pooling))}", flush=True)


def words():
    show("keywords by vote", mmil.evaluate(keywords, synonyms=synonyms))
    for pooling in ("log", "max", "avg", "none"):
        model = mmil.train_classifier(keywords, folder / "m.h5", pooling=pooling)
        show(f"keyword network, {pooling}", mmil.evaluate(keywords, model=model, synonyms=synonyms))
    print(f"  none beside log: {paired.versus(scores(keywords), scores(keywords, pooling='none'))}", flush=True)


def joint():
    model = mmil.train_classifier([features, keywords], folder / "joint.h5", labels_only=True)
    own, regions = scores_of([features, keywords], model)[None], scores(features)
    paired.show_joint("late fusion", own, regions, scores(keywords))
    with h5py.File(swapped := Path(shutil.copy(keywords, folder / "swapped.h5")), "r+") as file:
        for name in ("instances/word", "instances/weight", "instances/vector"):  # each bag gets those of another
            file[name][:] = np.roll(file[name][:], file["bags/offsets"][100], axis=0)
    halved = np.where(np.arange(own.shape[1])[:, None] % 2, own, regions)
    for change, changed in (("half missing", halved), ("all swapped", scores_of([features, swapped], model)[None])):
        print(f"  {change} at prediction only: regions {paired.versus(changed, regions)}", flush=True)


def eq6():
    paired.show_joint("Eq. 6", scores(features, keywords, fusion="pairs"), scores(features), scores(keywords))


def pairs():
    model = mmil.train_classifier([features, keywords], folder / "m.h5")
    found = mmil.pair_regions(features, keywords, folder / "pairs.h5", model=model)
    show("pairs through the classes", mmil.evaluate(found, synonyms=synonyms))


PARTS = {"probe": probe, "layers": layers, "keywords": words, "joint": joint, "eq6": eq6, "pairs": pairs}
with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    for part in sys.argv[4:] or PARTS:
        PARTS[part]()

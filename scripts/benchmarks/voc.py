"""The region, keyword and joint networks and the pairs, trained on a VOC folder's train and scored on its val.

mmil extract VOC_FOLDER -o features.h5
mmil crawl-keywords features.h5 --source CAPTIONS.csv -o keywords.h5
python scripts/benchmarks/voc.py features.h5 keywords.h5 SYNONYMS.json
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from measuring import mmil_afresh

import mmil
from mmil.evaluation.classification import interval
from mmil.metrics.ranking import average_precision
from mmil.stores.reading import Store

features, keywords, synonyms = map(Path, sys.argv[1:])
with Store(features) as store:
    tested = np.array([bag.split == "test" for bag in store.catalog.bags])
    labels = store.catalog.labels[tested]


def show(title, result):
    names = [name for name in ("map", "corloc", "pointing", "word_accuracy", "pair_accuracy") if name in result]
    cells = [
        "{} {:.2f} ({:.1f} to {:.1f})".format(n, *100 * np.array([result[n], *result["intervals"][n]])) for n in names
    ]
    print(f"{title}: {', '.join(cells)}", flush=True)


def mean_ap(runs, rows):
    return np.mean([average_precision(s[rows, c], labels[rows, c])[0] for s in runs for c in range(labels.shape[1])])


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    scores, seconds = {"region": [], "joint": []}, {"region": [], "joint": []}
    for seed in (2, 1, 0):
        for kind, stores in (("region", [features]), ("joint", [features, keywords])):
            model = folder / f"{kind}.h5"
            seconds[kind].append(mmil_afresh("train-classifier", *stores, "--seed", seed, out=model).seconds)
            table = mmil.predict(stores, folder / "predictions.csv", model=model)
            scores[kind].append(
                np.loadtxt(table, delimiter=",", skiprows=1, usecols=2 + np.arange(labels.shape[1]))[tested]
            )
    everything = np.arange(len(labels))
    for kind in scores:
        print(f"{kind}, 3 seeds: mAP {100 * mean_ap(scores[kind], everything):.2f}, {np.median(seconds[kind]):.1f} s")
    gain = interval(lambda rows: mean_ap(scores["joint"], rows) - mean_ap(scores["region"], rows), everything)
    print("joint less region, paired: {:+.2f} to {:+.2f}".format(*100 * np.array(gain)))
    show("region", mmil.evaluate(features, model=folder / "region.h5"))
    show("probe", mmil.evaluate(features, model=mmil.train_classifier(features, folder / "m.h5", classifier="svm")))
    show("keywords by vote", mmil.evaluate(keywords, synonyms=synonyms))
    for pooling in ("log", "none"):
        model = mmil.train_classifier(keywords, folder / "m.h5", pooling=pooling)
        show(f"keyword network, {pooling}", mmil.evaluate(keywords, model=model, synonyms=synonyms))
    for title, model in (("pairs through the classes", folder / "joint.h5"), ("pairs without labels", None)):
        show(
            title,
            mmil.evaluate(mmil.pair_regions(features, keywords, folder / "pairs.h5", model=model), synonyms=synonyms),
        )

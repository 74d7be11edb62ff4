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
from mmil.evaluation.summary import units_of
from mmil.metrics.intervals import resampled
from mmil.metrics.ranking import weighted_average_precision
from mmil.stores.reading import Store

features, keywords, synonyms = map(Path, sys.argv[1:])
with Store(features) as store:
    tested = np.array([bag.split == "test" for bag in store.catalog.bags])
    labels = store.catalog.labels[tested]
    unit = units_of(store.catalog.take(np.flatnonzero(tested)).bags, labels)


def show(title, result):
    names = [name for name in ("map", "corloc", "pointing", "word_accuracy", "pair_accuracy") if name in result]
    cells = [
        "{} {:.2f} ({:.1f} to {:.1f})".format(n, *100 * np.array([result[n], *result["intervals"][n]])) for n in names
    ]
    print(f"{title}: {', '.join(cells)}", flush=True)


def mean_ap(runs, weights):
    columns = [pair for run in runs for pair in zip(run.T, labels.T, strict=True)]
    return np.mean([weighted_average_precision(*pair, weights)[0] for pair in columns], axis=0)


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    scores, seconds = {"region": [], "joint": []}, {"region": [], "joint": []}
    for seed in (2, 1, 0):
        for kind, stores in (("region", [features]), ("joint", [features, keywords])):
            model = folder / f"{kind}.h5"
            options = ["--seed", seed, *["--fusion", "pairs"] * (kind == "joint")]
            seconds[kind].append(mmil_afresh("train-classifier", *stores, *options, out=model).seconds)
            table = mmil.predict(stores, folder / "predictions.csv", model=model)
            scores[kind].append(
                np.loadtxt(table, delimiter=",", skiprows=1, usecols=2 + np.arange(labels.shape[1]))[tested]
            )
    equal = np.ones((len(labels), 1))
    for kind in scores:
        print(f"{kind}, 3 seeds: mAP {100 * mean_ap(scores[kind], equal)[0]:.2f}, {np.median(seconds[kind]):.1f} s")
    gains = resampled(lambda weights: mean_ap(scores["joint"], weights) - mean_ap(scores["region"], weights), unit)
    print("joint less region, paired: {:+.2f} to {:+.2f}".format(*100 * np.percentile(gains, [2.5, 97.5])))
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

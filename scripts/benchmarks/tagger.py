"""A tagger's top word, top pair and detection mAP on a data set's test images. Its nouns never saw their classes.

mmil pair-regions features.h5 keywords.h5 --save-model tagger.h5 -o pairs.h5
python scripts/benchmarks/tagger.py features.h5 keywords.h5 tagger.h5 SYNONYMS.json [IMAGES]

A class's detections are the objects of all the nouns that count for it, less those that overlap a better one.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

import mmil
from mmil.data.tags import read_truth
from mmil.evaluation.objects import object_figures
from mmil.evaluation.summary import units_of
from mmil.evaluation.words import Pair, word_figures
from mmil.geometry.boxes import iou
from mmil.geometry.masks import Objects
from mmil.keywords.nouns import spelling_of
from mmil.models.pairs import pair_rows
from mmil.sources.joining import WithKeywords
from mmil.stores.reading import Store


def of_classes(objects):
    rows, classes, objects = [], [], objects.best_first()
    overlaps = iou(objects.boxes, objects.boxes)
    for c, name in enumerate(catalog.classes):
        kept, names = [], {name, *truth.synonyms[name]}
        for row, noun in enumerate(objects.classes):
            if spelling_of(tagger.classes[noun]) in names and not (overlaps[row, kept] > 0.5).any():
                kept.append(row)
        rows, classes = rows + kept, classes + [c] * len(kept)
    return replace(objects.take(np.array(rows, int)), classes=np.array(classes, int))


features, keywords, model, synonyms = map(Path, sys.argv[1:5])
tagger, tops, found = mmil.load(model), {}, []
with Store(features) as regions, Store(keywords) as words:
    joined, catalog = WithKeywords(regions, words), regions.catalog
    truth, tested = (
        read_truth(catalog, None, synonyms),
        [i for i, bag in enumerate(catalog.bags) if bag.split == "test"],
    )
    for index in np.random.default_rng(0).permutation(tested)[: int(sys.argv[5]) if sys.argv[5:] else None].tolist():
        item = joined.read(index)
        item = item._replace(rows=tagger.prediction_rows(item, locate=True))
        pairs = pair_rows(item, tagger)
        tops[index] = [*map(Pair, pairs["instances/word"][:1], pairs["instances/boxes"].tolist(), strict=False)]
        found.append(of_classes(Objects.from_rows(item.rows)))
bags = [catalog.bags[index] for index in tops]
of_words = word_figures(truth, tops, catalog.bags)
of_objects = object_figures(bags, catalog.labels[[*tops]], catalog.classes, found, catalog.root, units_of(bags))
for name, figures in (("word_accuracy", of_words), ("pair_accuracy", of_words), ("detection_map", of_objects)):
    print("{} {:.1f} ({:.1f} to {:.1f})".format(name, *100 * np.array([figures[name], *figures["intervals"][name]])))

"""Apply a model: run whichever of its stages an input has not been through, then score and locate."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

import numpy as np

from mmil.data.catalog import Catalog
from mmil.errors import InputError
from mmil.features.backbones.extractor import Hardware
from mmil.regions.boxes import iou, rescale
from mmil.scoring.decisions import decide, probabilities
from mmil.stages.belonging import require_made_alike, require_same_settings
from mmil.stages.encode import encoder
from mmil.stages.extract import extracted
from mmil.stages.instances import Instances, instances_of, pooled_boxes, token_grids
from mmil.stages.joining import WithKeywords, by_role
from mmil.stages.keyword_sources import Where, crawled
from mmil.stages.network_inputs import network_inputs, without_mil
from mmil.stages.sources import Derived, open_data
from mmil.stages.train_network import evidence_of
from mmil.stages.train_svm import bag_vector
from mmil.stores.contents import Arrays, Header, Item, Source
from mmil.stores.reading import Store


class Model:
    def __init__(self, path: Path, header: Header, catalog: Catalog) -> None:
        self.path, self.header, self.classes, self.negative_label = (
            path,
            header,
            catalog.classes,
            catalog.negative_label,
        )
        self.recipe, self.learnt = self.header.recipe, self.header.learnt
        self.settings = self.recipe["train-classifier"]
        self.sees_images = "extract" in self.recipe or "import" in self.recipe
        self.exclusive = "decision/thresholds" not in self.learnt

    @classmethod
    def read(cls, path: Path) -> Self:
        with Store(path, "model") as store:
            return cls(path, store.header, store.catalog)

    def require_fitting(self, source: Source | None, keywords: Store | None) -> None:
        """Refuse inputs that were not made as the model's were. Keywords may come from any source."""
        if source and self.sees_images:
            require_made_alike(source, self.recipe, self.path)
        if keywords:
            ours, theirs = (recipe["crawl-keywords"]["vectors"] for recipe in (keywords.recipe, self.recipe))
            require_same_settings("crawl-keywords", ours, theirs, keywords.path, self.path)

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return decide(scores, self.learnt.get("decision/thresholds"), bool(self.learnt["decision/at_most_one"]))

    def can_locate(self, kind: str) -> bool:
        """Whether it finds boxes in an input of this kind."""
        has_instances = self.settings["model"] != "svm" or "codes/objective" in self.learnt
        return has_instances and self.sees_images and kind != "encodings"

    @contextmanager
    def opened(self, inputs: list[Path], where: Where, hardware: Hardware, jobs: int | None) -> Iterator[Source]:
        """The inputs, brought as far as the model's last stage takes them: features or encodings, and keywords."""
        with ExitStack() as stack:
            kinds = "regions", "features", "encodings", "keywords"
            source, keywords = by_role([stack.enter_context(open_data(path, None, *kinds)) for path in inputs])
            crawl = self.recipe.get("crawl-keywords")
            if crawl is None and (keywords or where.source):
                raise InputError(f"{self.path}: was trained without keywords; leave them out")
            self.require_fitting(source, keywords)
            if self.sees_images:
                if source is None:
                    raise InputError(f"{self.path}: needs images or their features, not keywords alone")
                source = self._features(source, hardware)
            if keywords:
                source = WithKeywords(source or keywords, keywords)
            assert source
            if crawl and not keywords:
                if crawl["search"] and not where.source:
                    raise InputError(f"{self.path}: needs keywords; give their store too, or the --source to search")
                vocabulary = {*self.learnt["vocabulary/word"]} if crawl["vocabulary"] else None
                source = stack.enter_context(crawled(source, crawl, vocabulary, where, hardware, jobs))
            yield source

    def _features(self, source: Source, hardware: Hardware) -> Source:
        tuned = {name.partition("/")[2]: values for name, values in self.learnt.items() if name.startswith("backbone/")}
        if source.header.kind in ("images", "regions") or tuned:  # a tuned backbone makes its own, from the images
            if "extract" not in self.recipe:
                raise InputError(f"{self.path}: was trained on imported vectors; give it a store from `mmil import`")
            return extracted(source, self.recipe, hardware, tuned)
        return source

    def scored(self, source: Source, locate: bool) -> Source:
        """Bags gain `bags/scores` (1, C), and with `locate` each class's box and each instance's evidence."""
        if self.settings["model"] == "svm":
            score = self._svm(source.header.kind, locate)
        else:
            score = self._network(locate) if self.settings["model"] == "network" else self._misvm()

        def compute(item: Item) -> Arrays:
            return {name: rows for name, rows in item.rows.items() if name.startswith("keywords/")} | score(item)

        return Derived(source, Header("scores"), compute)

    def _svm(self, kind: str, locate: bool) -> Callable[[Item], Arrays]:
        from mmil.svm.classifier import Classifier

        classifier = Classifier.from_arrays(self.learnt)
        encode = encoder(self.header) if "encode" in self.recipe and kind != "encodings" else None

        def score(item: Item) -> Arrays:
            if encode is None:
                return {"bags/scores": classifier.scores(bag_vector(item, self.recipe))}
            instances = instances_of(item, self.recipe, windows=True)
            encoding, responses = encode(item.bag, instances)
            rows = {"bags/scores": classifier.scores(encoding)}
            if locate:
                codes = responses.reshape(len(responses), len(self.classes), -1)
                rows |= _best_instances(codes[:, :, 1:].max(axis=2) - codes[:, :, 0], instances)
            return rows

        return score

    def _misvm(self) -> Callable[[Item], Arrays]:
        from mmil.codebooks.codebook import Codebook

        codebook = Codebook.from_arrays(self.learnt)

        def score(item: Item) -> Arrays:
            instances = instances_of(item, self.recipe)
            evidence = codebook.responses(instances.features)
            return {"bags/scores": evidence.max(axis=0, keepdims=True)} | _best_instances(evidence, instances)

        return score

    def _network(self, locate: bool) -> Callable[[Item], Arrays]:
        from mmil.networks.network import Network
        from mmil.regions.extent import Extent

        network = Network.from_arrays(self.settings, self.learnt)
        extent = Extent.from_arrays(self.learnt) if "extent/mean" in self.learnt else None

        def evidence(features: np.ndarray) -> np.ndarray:
            return evidence_of(network.instance_scores("regions", features), self.exclusive)

        def grow(extent: Extent, item: Item, rows: Arrays) -> None:
            """Replace each class's best instance by the whole object around it, or by the proposal nearest to that."""
            proposals, found = pooled_boxes(item, self.recipe, windows=False), self.decide(rows["bags/scores"])[0]
            grids = token_grids(item)
            for i in np.unique(rows["bags/image"]):
                boxes = rescale(extent.boxes(grids[i], evidence(grids[i]), found), (1, 1), item.bag.images[i].size)
                boxes = proposals[i][iou(boxes, proposals[i]).argmax(axis=1)] if proposals else boxes
                rows["bags/boxes"][rows["bags/image"] == i] = boxes[rows["bags/image"][0] == i]

        def score(item: Item) -> Arrays:
            inputs = network_inputs(item, self.recipe)
            logits = network.logits(without_mil(inputs) if network.pooling == "none" else inputs)
            rows = {"bags/scores": probabilities(logits, self.exclusive)}
            if locate:
                instances = instances_of(item, self.recipe)
                rows |= _best_instances(evidence(instances.features), instances)
                if extent:
                    grow(extent, item, rows)
            return rows

        return score


def _best_instances(evidence: np.ndarray, instances: Instances) -> Arrays:
    """Each instance's evidence and place, and for each class the place of its best."""
    rows, best = {"instances/scores": evidence}, evidence.argmax(axis=0)[None]
    for name, values in (("boxes", instances.boxes), ("image", instances.image)):
        if values is not None:
            rows |= {f"instances/{name}": values, f"bags/{name}": values[best]}
    return rows

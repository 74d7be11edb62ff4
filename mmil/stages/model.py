"""Apply a model: run whichever of its stages an input has not been through, then score and locate."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from mmil.errors import InputError
from mmil.features.backbones.extractor import Hardware
from mmil.regions.boxes import iou, rescale
from mmil.scoring.decisions import decide, probabilities
from mmil.stages.belonging import require_made_alike
from mmil.stages.encode import encoder
from mmil.stages.extract import extracted
from mmil.stages.instances import Instances, instances_of, pooled_boxes, token_grids
from mmil.stages.network_inputs import network_inputs
from mmil.stages.sources import Derived, open_data
from mmil.stages.train_network import evidence_of
from mmil.stages.train_svm import bag_vector
from mmil.stores.contents import Arrays, Header, Item, Source
from mmil.stores.reading import Store


class Model:
    def __init__(self, path: Path) -> None:
        with Store(path, "model") as store:
            self.path, self.header = path, store.header
            self.classes, self.negative_label = store.catalog.classes, store.catalog.negative_label
        self.recipe, self.learnt = self.header.recipe, self.header.learnt
        self.settings = self.recipe["train-classifier"]
        self.exclusive = "decision/thresholds" not in self.learnt

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return decide(scores, self.learnt.get("decision/thresholds"), bool(self.learnt["decision/at_most_one"]))

    def can_locate(self, kind: str) -> bool:
        """Whether it finds boxes in an input of this kind."""
        has_instances = self.settings["model"] != "svm" or "encode" in self.recipe
        return has_instances and kind != "encodings"

    @contextmanager
    def opened(self, inputs: list[Path]) -> Iterator[Source]:
        if len(inputs) != 1:
            raise InputError(f"{self.path}: takes one input, not {len(inputs)}")
        with open_data(inputs[0], None, "regions", "features", "encodings") as source:
            require_made_alike(source, self.recipe, self.path)
            yield source

    def scored(self, source: Source, hardware: Hardware, locate: bool) -> Source:
        """Its bags have `bags/scores` (1, C), and with `locate` also each class's box and each instance's evidence."""
        header, kind = Header("scores", history=source.header.history), source.header.kind
        tuned = {
            name.removeprefix("backbone/"): values
            for name, values in self.learnt.items()
            if name.startswith("backbone/")
        }
        if kind in ("images", "regions") or tuned:  # a tuned backbone makes its own features, from the images
            source = extracted(source, self.recipe, hardware, tuned)
        score = self._network(locate) if self.settings["model"] == "network" else self._svm(kind, locate)
        return Derived(source, header, score)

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

    def _network(self, locate: bool) -> Callable[[Item], Arrays]:
        import torch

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
            torch.set_num_threads(1)
            logits = network([network.standardised(network_inputs(item, self.recipe, network.pooling))])[0]
            rows = {"bags/scores": probabilities(logits.mean(dim=0).T.numpy(), self.exclusive)}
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

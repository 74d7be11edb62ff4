"""Each kind of model as a function from a bag's rows to its scores, and to its evidence and boxes."""

from collections.abc import Callable

import numpy as np

from mmil.compute.groups import from_group
from mmil.geometry.boxes import iou, rescale
from mmil.models.decisions import decide, evidence_of, probabilities
from mmil.models.network_inputs import network_inputs, without_mil
from mmil.models.train_svm import bag_vector
from mmil.sources.encodings import encoder
from mmil.sources.instances import Instances, instances_of, pooled_boxes, token_grids
from mmil.stores.contents import Arrays, Header, Item

Scorer = Callable[[Item], Arrays]


def decided(scores: np.ndarray, learnt: Arrays) -> np.ndarray:
    return decide(scores, learnt.get("decision/thresholds"), bool(learnt["decision/at_most_one"]))


def svm_scorer(model: Header, classes: list[str], locate: bool, device: str) -> Scorer:
    from mmil.svm.classifier import Classifier

    classifier, encode = (
        from_group(Classifier, model.learnt, "classifier"),
        encoder(model) if "encode" in model.recipe else None,
    )

    def score(item: Item) -> Arrays:
        if encode is None or "bags/encoding" in item.rows:
            return {"bags/scores": classifier.scores(bag_vector(item, model.recipe))}
        instances = instances_of(item, model.recipe, windows=True)
        encoding, responses = encode(item.bag, instances)
        rows = {"bags/scores": classifier.scores(encoding)}
        if locate:
            codes = responses.reshape(len(responses), len(model.learnt["codes/classes"]), -1)
            margins = dict(
                zip(model.learnt["codes/classes"], (codes[:, :, 1:].max(axis=2) - codes[:, :, 0]).T, strict=True)
            )
            evidence = np.column_stack([margins.get(name, np.zeros(len(codes), np.float32)) for name in classes])
            rows |= _located(item, instances, evidence, model)
        return rows

    return score


def misvm_scorer(model: Header, classes: list[str], locate: bool, device: str) -> Scorer:
    from mmil.codebooks.codebook import Codebook

    codebook = Codebook.from_arrays(model.learnt)

    def score(item: Item) -> Arrays:
        instances = instances_of(item, model.recipe)
        evidence = codebook.responses(instances.features)
        return {"bags/scores": evidence.max(axis=0)[None]} | (
            _located(item, instances, evidence, model) if locate else {}
        )

    return score


def network_scorer(model: Header, classes: list[str], locate: bool, device: str) -> Scorer:
    from mmil.compute.devices import choose_device
    from mmil.networks.network import Network
    from mmil.objects.extent import Extent

    settings = model.recipe["train-classifier"]
    network = Network.from_arrays(settings, model.learnt).to(choose_device(device))
    extent = from_group(Extent, model.learnt, "extent") if "extent/mean" in model.learnt else None

    def evidence(features: np.ndarray) -> np.ndarray:
        return evidence_of(network.instance_scores("regions", features), settings["exclusive"])

    def score(item: Item) -> Arrays:
        instances = instances_of(item, model.recipe) if locate else None
        inputs = network_inputs(item, model.recipe, instances)
        logits, each = network.scores(without_mil(inputs) if network.pooling == "none" else inputs, locate)
        rows = {"bags/scores": probabilities(logits, settings["exclusive"])}
        if instances is None:
            return rows
        own = evidence(instances.features) if network.pooling == "none" else evidence_of(each, settings["exclusive"])

        def whole_objects(image: int) -> np.ndarray:
            assert extent
            grid, found = token_grids(item)[image], decided(rows["bags/scores"], model.learnt)[0]
            proposals = pooled_boxes(item, model.recipe, windows=False)
            of_tokens = evidence(grid) if proposals else own[instances.image == image]
            boxes = rescale(extent.boxes(grid, of_tokens, found), (1, 1), item.bag.images[image].size)
            return proposals[image][iou(boxes, proposals[image]).argmax(axis=1)] if proposals else boxes

        return rows | _located(item, instances, own, model, whole_objects if extent else None)

    return score


SCORERS = {"svm": svm_scorer, "misvm": misvm_scorer, "network": network_scorer}


def _located(
    item: Item,
    instances: Instances,
    evidence: np.ndarray,
    model: Header,
    draw: Callable[[int], np.ndarray] | None = None,
) -> Arrays:
    """Each instance's evidence and place, and each class's box in the image of its best instance.

    That instance tends to be a part. So the box is drawn by `draw` or, from a grid, around the evidence.
    """
    from mmil.objects.heat import boxes_of_best_pieces, heat_maps

    rows, best = {"instances/scores": evidence}, evidence.argmax(axis=0)[None]
    for name, values in (("boxes", instances.boxes), ("image", instances.image)):
        if values is not None:
            rows |= {f"instances/{name}": values, f"bags/{name}": values[best]}

    def around_evidence(image: int) -> np.ndarray:
        here, size = instances.image == image, item.bag.images[image].size
        maps = heat_maps(rows["instances/boxes"][here], evidence[here], size)
        return rescale(boxes_of_best_pieces(maps, 10 * maps), (1, 1), size)

    if item.bag.images and (draw or model.recipe.get("propose", {}).get("method", "grid") == "grid"):
        for image in np.unique(rows["bags/image"]):
            shown = rows["bags/image"][0] == image
            rows["bags/boxes"][0, shown] = (draw or around_evidence)(image)[shown]
    return rows

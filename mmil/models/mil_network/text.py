"""The joint model's second half: a keyword network, trained by itself and fused with the regions' on held-out bags."""

from dataclasses import replace
from typing import Any

import numpy as np

from mmil.compute.checkpoints import Checkpoint
from mmil.compute.groups import as_group, below
from mmil.messages import count, log
from mmil.metrics.merit import cross_validated_merit
from mmil.models.decisions import with_negative_column
from mmil.models.mil_network.fitting import network_settings, train_network
from mmil.models.options import ModelOptions, Resources
from mmil.networks.fusion import Fusion
from mmil.sources.joining import WithKeywords
from mmil.sources.selection import Training
from mmil.stores.contents import Arrays


def with_text_apart(spec: dict[str, Any], training: Training, options: ModelOptions) -> dict[str, Any]:
    """From the settings of one network for both, those of the region network, with the keyword network's as "text"."""
    branches = {name: branch for name, branch in spec["branches"].items() if name != "keywords"}
    return spec | {"branches": branches, "text": network_settings(_keywords_alone(training), options, spec["seed"])}


def _keywords_alone(training: Training) -> Training:
    assert isinstance(training.source, WithKeywords)
    return replace(training, source=training.source.keywords_alone())


def learn_text(
    training: Training, spec: dict[str, Any], regions: np.ndarray, resources: Resources
) -> tuple[Arrays, np.ndarray]:
    """What is learnt, and the regions' held-out logits with it. That is nothing unless the keywords help."""
    alone, exclusive = _keywords_alone(training), spec["exclusive"]
    learnt, keywords = train_network(alone, spec, resources, Checkpoint({}, None))
    labels = with_negative_column(training.catalog.labels, spec["negative_class"])
    held_out = ~np.isnan(regions + keywords)[:, 0] & training.folds(spec["folds"], spec["seed"]).any()
    rows = np.flatnonzero(held_out & (np.diff(alone.source.offsets["instances"])[training.indices] > 0))
    if not (fusion := Fusion.fit(regions, keywords, labels, exclusive, rows)):
        log.info(f"the keywords do not clearly help {count(len(rows), 'held-out bag')}, so the regions alone decide")
        return {}, regions
    fused = regions.copy()
    fused[rows] = fusion(regions[rows], keywords[rows])
    before, after = (100 * cross_validated_merit(logits[rows], labels[rows]) for logits in (regions, fused))
    log.info(
        f"the keywords help: {count(len(rows), 'held-out bag')} reach {'an accuracy' if exclusive else 'a mAP'} of "
        f"{after:.1f} with them and {before:.1f} without"
    )
    return as_group(below(learnt, "network"), "text") | as_group(fusion, "fusion"), fused

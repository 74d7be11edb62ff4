"""The MIL network, for regions, keywords or both."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from mmil.compute.checkpoints import Checkpoint
from mmil.compute.libraries import single_threaded_libraries
from mmil.errors import InputError
from mmil.models.decisions import evidence_of, probabilities
from mmil.models.locating import Evidence, Locator
from mmil.models.mil_network.fitting import network_settings, pooling_of, train_network
from mmil.models.mil_network.inputs import network_inputs, without_mil
from mmil.models.model import Model, Scored
from mmil.models.options import ModelOptions, Resources, TrainsOn
from mmil.sources.instances import instances_of
from mmil.sources.selection import Training
from mmil.stores.contents import Arrays, Item

if TYPE_CHECKING:
    from mmil.networks.network import Network


class MilNetwork(Model):
    """An ensemble of small networks that score each instance and pool those scores. Its scores are probabilities."""

    name, takes_keywords = "network", True
    options: ClassVar[tuple[str, ...]] = (
        "pooling",
        "hidden",
        "attention",
        "epochs",
        "learning_rate",
        "finetune",
        "blocks",
    )

    @classmethod
    def check_options(cls, options: Mapping[str, Any], data: TrainsOn) -> None:
        if options.get("attention") and pooling_of(options, data.imported) != "attention":
            raise InputError("--attention sizes the attention layer; add --pooling attention")
        if options.get("blocks") and not options.get("finetune"):
            raise InputError("--blocks says how much --finetune trains; add --finetune")
        if options.get("finetune") and (data.keywords or not data.tokens):
            raise InputError("--finetune needs a backbone's features alone, made without --crop")

    @classmethod
    def settings_for(cls, training: Training, options: ModelOptions, memory: float, seed: int) -> dict[str, Any]:
        return network_settings(training, options, seed)

    @classmethod
    def learn(
        cls, training: Training, settings: dict[str, Any], resources: Resources, checkpoint: Checkpoint
    ) -> tuple[Arrays, np.ndarray]:
        return train_network(training, settings, resources, checkpoint)

    @classmethod
    def as_scores(cls, margins: np.ndarray, settings: dict[str, Any]) -> np.ndarray:
        return probabilities(margins, settings["exclusive"])

    def confidence(self, scores: np.ndarray) -> np.ndarray:
        return scores

    @cached_property
    def network(self) -> "Network":
        import torch

        from mmil.compute.devices import choose_device
        from mmil.networks.network import Network

        with single_threaded_libraries():
            network, weights = Network(self.settings, len(self.classes), 0), self.header.group("network")
            network.load_state_dict({name: torch.from_numpy(weights[name]) for name in network.state_dict()})
            return network.requires_grad_(False).to(choose_device(self.hardware.device))

    @cached_property
    def locator(self) -> Locator:
        return Locator.learnt(self.header, self.instance_evidence)

    def instance_evidence(self, features: np.ndarray) -> np.ndarray:
        """The evidence (n, C) of regions or tokens (n, D)."""
        return evidence_of(self.network.instance_scores("regions", features), self.settings["exclusive"])

    def score(self, item: Item, evidence: bool) -> Scored:
        instances, averaged = instances_of(item, self.recipe) if evidence else None, self.network.pooling == "none"
        inputs = network_inputs(item, self.recipe, instances)
        logits, each, attention = self.network.scores(without_mil(inputs) if averaged else inputs, evidence)
        scores = self.as_scores(logits, self.settings)
        if instances is None:
            return Scored(scores)
        each = self.instance_evidence(instances.features) if averaged else evidence_of(each, self.settings["exclusive"])
        return Scored(scores, Evidence(each, instances.boxes, instances.image), attention)

"""The MIL network, for regions, keywords or both."""

from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from mmil.compute.checkpoints import Checkpoint
from mmil.compute.groups import from_optional_group
from mmil.compute.libraries import single_threaded_libraries
from mmil.errors import InputError
from mmil.messages import log
from mmil.metrics.merit import cross_validated_merit
from mmil.models.decisions import Decision, probabilities, without_negative_column
from mmil.models.locating import Evidence, Locator
from mmil.models.mil_network.fitting import network_settings, pooling_of, train_network
from mmil.models.mil_network.inputs import network_inputs, pools_vectors, without_mil
from mmil.models.mil_network.text import learn_text, views_of, with_text_apart
from mmil.models.model import Model, Scored
from mmil.models.options import ModelOptions, Resources, TrainsOn
from mmil.networks.fusion import Fusion
from mmil.networks.settings import BACKBONE_LEARNING_RATE
from mmil.sources.instances import instances_of
from mmil.sources.selection import Training
from mmil.stores.blocks import Block
from mmil.stores.contents import Arrays, Header, Item

if TYPE_CHECKING:
    from mmil.networks.network import Network

_WEAK, _ENOUGH_TO_TUNE = 0.8, 200  # held-out mAP or accuracy under which, and bags from which, --finetune is suggested


class MilNetwork(Model):
    """An ensemble of small networks that score each instance and pool those scores. Its scores are probabilities."""

    name, takes_keywords = "network", True
    resources, score_range = ("device", "precision", "memory"), (0, 1)
    options: ClassVar[tuple[str, ...]] = (
        "pooling",
        "hidden",
        "attention",
        "epochs",
        "learning_rate",
        "finetune",
        "blocks",
        "fusion",
        "labels_only",
    )

    @classmethod
    def check_options(cls, options: Mapping[str, Any], data: TrainsOn) -> None:
        if options.get("attention") and pooling_of(options, data.imported) != "attention":
            raise InputError("--attention sizes the attention layer; add --pooling attention")
        if options.get("blocks") and not options.get("finetune"):
            raise InputError("--blocks says how much --finetune trains; add --finetune")
        if options.get("fusion") and not data.joint:
            raise InputError("--fusion joins features and keywords; give both, or leave it out")
        if options.get("finetune") and (data.keywords or not data.tokens):
            raise InputError("--finetune needs a backbone's features alone, made without --crop")

    @classmethod
    def learns_from_boxes(cls, options: Mapping[str, Any], data: TrainsOn) -> bool:
        return data.tokens and not options.get("labels_only")

    @classmethod
    def settings_for(cls, training: Training, options: ModelOptions, memory: float, seed: int) -> dict[str, Any]:
        spec = network_settings(training, options, seed)
        spec |= {"backbone_rate": BACKBONE_LEARNING_RATE} if spec["finetune"] else {}
        late = TrainsOn.of(training.source.header).joint and options.get("fusion") != "pairs"
        return with_text_apart(spec, training, options) if late else spec

    @classmethod
    def learn(
        cls, training: Training, settings: dict[str, Any], resources: Resources, checkpoint: Checkpoint
    ) -> tuple[Arrays, np.ndarray]:
        learnt, logits = train_network(training, settings, resources, checkpoint)
        if "text" not in settings:
            return learnt, logits
        text, fused = learn_text(training, settings["text"], logits, resources)
        if text:
            text["held_out/without_keywords"] = cls.as_scores(logits[~np.isnan(logits[:, 0])], settings)
        return learnt | text, fused

    @classmethod
    def fit(cls, training: Training, header: Header, resources: Resources, checkpoint: Checkpoint) -> Self:
        model, data = super().fit(training, header, resources, checkpoint), TrainsOn.of(training.source.header)
        held, could_tune = model.held_out_scores, data.tokens and not (data.keywords or model.settings["finetune"])
        enough = could_tune and len(held.scores) >= _ENOUGH_TO_TUNE
        if enough and (merit := cross_validated_merit(held.scores, held.labels)) < _WEAK:
            log.info(
                f"held-out training bags score only {merit:.0%}. If the images are unlike everyday photos, "
                "--finetune may gain much; it takes several times as long"
            )
        return model

    @classmethod
    def as_scores(cls, margins: np.ndarray, settings: dict[str, Any]) -> np.ndarray:
        return without_negative_column(probabilities(margins, settings["exclusive"]), settings.get("negative_class"))

    @classmethod
    def decision_for(cls, margins: np.ndarray, labels: np.ndarray, settings: dict[str, Any]) -> Decision:
        if settings["exclusive"]:
            return Decision(at_most_one=True, against_rest=settings["negative_class"] is not None)
        return Decision.fit(margins, labels, lambda values: cls.as_scores(values, settings))

    @property
    def has_evidence(self) -> bool:
        return super().has_evidence and self.settings.get("objects", True)

    def confidence(self, scores: np.ndarray) -> np.ndarray:
        return scores

    @cached_property
    def network(self) -> Network:
        return self._network("network", self.settings)

    @cached_property
    def _text(self) -> tuple[Network, Fusion] | None:
        fusion = from_optional_group(Fusion, self.header.learnt, "fusion")
        return (self._network("text", self.settings["text"]), fusion) if fusion else None

    def _network(self, group: str, spec: Mapping[str, Any]) -> Network:
        import torch

        from mmil.compute.devices import choose_device
        from mmil.networks.network import Network

        with single_threaded_libraries():
            weights = self.header.group(group)
            network = Network(spec, weights["bias"].shape[2], 0)
            network.load_state_dict({name: torch.from_numpy(weights[name]) for name in network.state_dict()})
            return network.requires_grad_(False).to(choose_device(self.hardware.device))

    @cached_property
    def locator(self) -> Locator:
        from mmil.objects.extent import Extent

        return Locator(self.recipe, from_optional_group(Extent, self.header.learnt, "extent"), self.instance_evidence)

    def instance_evidence(self, features: np.ndarray) -> np.ndarray:
        """The evidence (n, C) of regions or tokens (n, D)."""
        return self._evidence(self.network.instance_scores("regions", features))

    def _evidence(self, scores: np.ndarray) -> np.ndarray:
        """Under a softmax only the differences of instances' scores mean anything."""
        evidence = scores - scores.mean(axis=1, keepdims=True) if self.settings["exclusive"] else scores
        return without_negative_column(evidence, self.settings.get("negative_class"))

    def score(self, item: Item, evidence: bool) -> Scored:
        instances = instances_of(item, self.recipe) if evidence else None
        places = (instances.boxes, instances.image) if instances else None
        if pools_vectors(self.recipe, self.settings):
            return self._scored(*self._in_tiles(Block.of(item), evidence), places)
        inputs = network_inputs(item, self.recipe, instances)
        if self.network.pooling != "none":
            logits, each, attention = self.network.scores(inputs, evidence)
        else:
            logits, each, attention = self.network.scores(inputs := without_mil(inputs), False)
            each = self.network.instance_scores("regions", instances.features) if instances else each
        if self._text and len(item.rows["keywords/word"]):
            network, fusion = self._text
            views = views_of(logits, network.scores(inputs, False)[0], [item.rows], fusion.names)
            logits = fusion(views, self.settings["exclusive"])
        return self._scored(logits, each, attention, places)

    def score_block(self, block: Block, evidence: bool) -> Scored | None:
        if not pools_vectors(self.recipe, self.settings):
            return None
        return self._scored(*self._in_tiles(block, evidence), (None, None) if evidence else None)

    def _in_tiles(self, block: Block, evidence: bool) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        from mmil.networks.tiles import scores_in_tiles

        return scores_in_tiles(self.network, block.rows["instances/features"], block.sizes["instances"], evidence)

    def _scored(
        self, logits: np.ndarray, each: np.ndarray, attention: np.ndarray | None, places: tuple[Any, Any] | None
    ) -> Scored:
        """`places` are the instances' boxes and images, where their evidence is wanted."""
        scores = self.as_scores(logits, self.settings)
        if places is None:
            return Scored(scores)
        if attention is not None:
            attention = without_negative_column(attention, self.settings.get("negative_class"))
        return Scored(scores, Evidence(self._evidence(each), *places), attention)

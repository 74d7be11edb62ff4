"""A linear SVM on whole-bag vectors: encodings, or the features of whole images."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mmil.codebooks.options import has_g_codes
from mmil.compute.checkpoints import Checkpoint
from mmil.compute.groups import as_group, from_group
from mmil.compute.ragged import by_bag
from mmil.compute.threads import in_order
from mmil.features.scaling import standardisation
from mmil.models.decisions import negative_column, over_negative_column, with_negative_column
from mmil.models.locating import Evidence
from mmil.models.model import Model, Scored
from mmil.models.options import ModelOptions, Resources
from mmil.sources.encodings import Encoder, block_encoder, encoder
from mmil.sources.instances import instances_of
from mmil.sources.selection import Training
from mmil.stores.blocks import Block, in_runs, read_run
from mmil.stores.contents import Arrays, Item, Recipe

if TYPE_CHECKING:
    from mmil.svm.one_vs_rest import OneVsRest

FOLDS = 5
_BLOCK, _SAMPLE = 1024, 5000  # bags


class LinearSvm(Model):
    """One SVM for each class against the rest. Its scores are margins; G-codes behind it say where the evidence is."""

    name, options, takes_encodings = "svm", ("cost",), True

    @classmethod
    def settings_for(cls, training: Training, options: ModelOptions, memory: float, seed: int) -> dict[str, Any]:
        return {"cost": options.get("cost"), "seed": seed, "negative_class": negative_column(training.catalog)}

    @classmethod
    def learn(
        cls, training: Training, settings: dict[str, Any], resources: Resources, checkpoint: Checkpoint
    ) -> tuple[Arrays, np.ndarray]:
        from mmil.codebooks.pyramid import cell_lengths
        from mmil.compute.halves import aligned_zeros, narrow, padded, widen
        from mmil.svm import one_vs_rest

        recipe, count, seed = training.source.header.recipe, len(training.indices), settings["seed"]

        def of_run(run: np.ndarray) -> np.ndarray:
            return widen(np.concatenate([_bag_vectors(block, recipe) for block in read_run(training.source, run)]))

        def vectors(indices: np.ndarray) -> np.ndarray:
            return np.concatenate(list(in_order(of_run, in_runs(training.source, indices), resources.jobs)))

        sample = vectors(training.indices[:: -(-count // _SAMPLE)])
        (mean, scale), width, lengths = standardisation(sample), sample.shape[1], np.ones(1, np.float32)
        if "encode" in recipe:
            scale, lengths = np.ones_like(mean), cell_lengths(recipe["encode"]["levels"])
        rows = aligned_zeros((count, padded(width + 1)), np.float16)
        rows[:, width] = one_vs_rest.BIAS
        for some in (slice(start, start + _BLOCK) for start in range(0, count, _BLOCK)):
            block = sample[some] if len(sample) == count else vectors(training.indices[some])
            rows[some, :width] = narrow(one_vs_rest.normalised(block, mean, scale, lengths))
        costs = (settings["cost"],) if settings["cost"] else one_vs_rest.COSTS
        negative, fold = settings["negative_class"], training.folds(FOLDS, seed)
        labels = with_negative_column(training.catalog.labels, negative)
        weights, cost, margins = one_vs_rest.fit(rows, labels, fold, costs, seed, resources.jobs)
        weights, margins = over_negative_column(weights.T, negative).T, over_negative_column(margins, negative)
        bias = one_vs_rest.BIAS * weights[:, width]
        return as_group(
            one_vs_rest.OneVsRest(mean, scale, lengths, weights[:, :width], bias, cost), "classifier"
        ), margins

    @cached_property
    def _svm(self) -> OneVsRest:
        from mmil.svm.one_vs_rest import OneVsRest

        return from_group(OneVsRest, self.header.learnt, "classifier")

    @cached_property
    def _encode(self) -> Encoder:
        return encoder(self.header)

    @property
    def has_evidence(self) -> bool:
        return has_g_codes(self.recipe)

    def score(self, item: Item, evidence: bool) -> Scored:
        if "encode" not in self.recipe or "bags/encoding" in item.rows:
            return Scored(self._svm.scores(_bag_vector(item, self.recipe)))
        instances = instances_of(item, self.recipe, windows=True)
        encoding, responses = self._encode(item.bag, instances)
        found = Evidence(self._margins(responses), instances.boxes, instances.image) if evidence else None
        return Scored(self._svm.scores(encoding), found, encoding=encoding)

    @cached_property
    def _encode_block(self) -> Callable[[Block], Block] | None:
        return block_encoder(self.header)

    def score_block(self, block: Block, evidence: bool) -> Scored | None:
        if "encode" not in self.recipe or "bags/encoding" in block.rows:
            return Scored(self._svm.scores(_bag_vectors(block, self.recipe)))
        if evidence or not self._encode_block:
            return None
        encodings = self._encode_block(block).rows["bags/encoding"]
        return Scored(self._svm.scores(encodings), encoding=encodings)

    def _margins(self, responses: np.ndarray) -> np.ndarray:
        """(n, C): by how much each class's best G-code beats its negative one."""
        names = self.header.learnt["codes/classes"]
        codes = responses.reshape(len(responses), len(names), -1)
        margins = dict(zip(names, (codes[:, :, 1:].max(axis=2) - codes[:, :, 0]).T, strict=True))
        return np.column_stack([margins.get(name, np.zeros(len(codes), np.float32)) for name in self.classes])

    def describe(self) -> dict[str, Sequence[Any]]:
        svm = self.header.group("classifier")  # `_svm` would load the solver's compiler
        weights = {f"w{i}": column for i, column in enumerate(svm["weights"].T)}
        return super().describe() | {"bias": [*svm["bias"]]} | weights


def _bag_vectors(block: Block, recipe: Recipe) -> np.ndarray:
    """(B, E): each bag's `_bag_vector`."""
    if "bags/encoding" in block.rows:
        return block.rows["bags/encoding"]
    if "import" not in recipe:
        return np.concatenate([_bag_vector(item, recipe) for item in block.items()])
    from mmil.compute.halves import widen

    return by_bag(lambda stack: widen(stack).mean(axis=1), block.rows["instances/features"], block.sizes["instances"])


def _bag_vector(item: Item, recipe: Recipe) -> np.ndarray:
    """(1, E): the encoding, or else the mean instance, after the whole-image vector where there is one."""
    if "bags/encoding" in item.rows:
        return item.rows["bags/encoding"]
    from mmil.compute.halves import widen

    parts = [item.rows.get("images/vector"), instances_of(item, recipe).features]
    return np.hstack([widen(part).mean(axis=0, keepdims=True) for part in parts if part is not None])

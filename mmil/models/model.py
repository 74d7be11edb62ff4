"""What all kinds of model share: fitting, saving, and the way from a bag's rows to its prediction."""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from mmil.compute.checkpoints import Checkpoint
from mmil.compute.groups import as_group, from_group, from_optional_group
from mmil.compute.libraries import single_threaded_libraries
from mmil.compute.ragged import by_bag
from mmil.compute.threads import in_order
from mmil.data.catalog import Bag, Catalog
from mmil.errors import InputError
from mmil.features.backbones.extractor import Hardware
from mmil.images.pictures import ImageLike
from mmil.messages import log
from mmil.metrics.labels import is_exclusive
from mmil.models.decisions import Decision, probabilities
from mmil.models.inputs import Captions, ModelInputs
from mmil.models.locating import Evidence, Locator
from mmil.models.novelty import Novelty, bag_vectors
from mmil.models.options import ModelOptions, Resources, TrainsOn
from mmil.models.results import Result
from mmil.models.thresholds import HeldOut, adjustable, operating_line, operating_points, with_min_recall
from mmil.models.words import WordClasses, rank_words
from mmil.sources.joining import WithKeywords
from mmil.sources.keyword_options import KeywordOptions
from mmil.sources.selection import Training
from mmil.stores.blocks import Block
from mmil.stores.contents import Arrays, Header, Item, digest_of_arrays
from mmil.stores.outputs import claim


class Scored(NamedTuple):
    """One bag's scores (1, C) and, if it was asked for, its instances' evidence."""

    scores: np.ndarray
    evidence: Evidence | None = None
    attention: np.ndarray | None = None  # (n, C), summing to 1 over the instances, where they are pooled by it
    encoding: np.ndarray | None = None  # (1, E), where it had to be computed


class Model(ABC):
    """A trained model, as `mmil.load` gives it. `predict` applies it to images; several threads may call it at once.

    A kind of model is a subclass with a `name`, the `options` that it takes, `settings_for`, `learn` and `score`.
    """

    name: ClassVar[str]  # in its recipe, and for --classifier
    options: ClassVar[tuple[str, ...]] = ()  # of `ModelOptions`
    resources: ClassVar[tuple[str, ...]] = ()  # those of device, precision and memory that its fit uses
    score_range: ClassVar[tuple[float, float]] = (-math.inf, math.inf)
    takes_encodings: ClassVar[bool] = False
    takes_keywords: ClassVar[bool] = False
    learns_from_labels: ClassVar[bool] = True

    def __init__(self, path: Path, header: Header, catalog: Catalog, hardware: Hardware) -> None:
        self.path, self.header, self.catalog, self.hardware = path, header, catalog, hardware
        self.classes: list[str] = catalog.classes
        self.negative_label: str = catalog.negative_label
        self.recipe, self.settings = header.recipe, header.recipe["train-classifier"]
        self.decision = from_group(Decision, header.learnt, "decision")
        self.inputs = ModelInputs(path, header, hardware)
        self.novelty = from_optional_group(Novelty, header.learnt, "novelty")
        self._words = from_optional_group(WordClasses, header.learnt, "words")

    def __repr__(self) -> str:
        return f"<mmil {self.name} model of {', '.join(self.classes)}>"

    def predict(
        self,
        images: Iterable[ImageLike],
        *,
        captions: Captions | None = None,
        source: str | None = None,
        index: Path | None = None,
        cache: Path | None = None,
        max_calls: int | None = None,
        jobs: int | None = None,
    ) -> list[Result]:
        """One result for each of `images`: paths, PIL images or RGB arrays, or (n, D) arrays for imported bags.

        Several images are spread over `jobs` threads. A model that was trained with keywords takes each image's
        `captions`, or needs the `source` to search, with `index`, `cache` and `max_calls` as for `mmil crawl-keywords`.
        An input that cannot be used raises an InputError that names it.
        """
        keyword_options = KeywordOptions(
            source=source and os.fspath(source),
            index=index and Path(index),
            cache=cache and Path(cache),
            max_calls=max_calls,
        )
        with self.inputs.given(images, captions, keyword_options, jobs) as bags:
            locate, indices = self.can_locate("features"), range(len(bags.catalog.bags))

            def result(position: int) -> Result:
                item = bags.read(position)
                if not item.rows:
                    raise InputError(f"{item.skipped[0].name}: {item.skipped[0].cause}")
                rows = self.prediction_rows(item, locate, believed_only=True)
                return Result.of(item._replace(rows=rows), self.catalog)

            with single_threaded_libraries():
                return list(
                    in_order(result, indices, jobs, waiting=bags.waiting) if len(indices) > 1 else map(result, indices)
                )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as a store that `mmil.load` reads."""
        with claim(Path(path), "model", []) as output:
            output.write_store(self.header, self.catalog)

    def describe(self) -> dict[str, Sequence[Any]]:
        """A table with a row for each class, by column, as `mmil dump` prints it."""
        thresholds = adjustable(self.decision, len(self.classes)).thresholds
        assert thresholds is not None
        return {"class": self.classes, "threshold": [each if each < np.inf else "" for each in thresholds]}

    # Thresholds

    def with_min_recall(self, recall: float) -> Self:
        """A copy whose fitted thresholds are lowered until each class is caught this often, as held-out bags tell."""
        fitted = from_optional_group(Decision, self.header.learnt, "fitted_decision") or self.decision
        decision = with_min_recall(fitted, self.held_out_scores, recall, self.classes, self.path)
        return self._with_decision(decision, {"min_recall": recall})

    def with_thresholds(self, values: Mapping[str, float]) -> Self:
        """A copy with these classes' thresholds replaced."""
        decision = adjustable(self.decision, len(self.classes))
        assert decision.thresholds is not None
        decision.thresholds[[self.classes.index(name) for name in values]] = [*values.values()]
        return self._with_decision(decision, {"thresholds": decision.listed_thresholds})

    def _with_decision(self, decision: Decision, asked: dict[str, Any]) -> Self:
        settings = {name: value for name, value in self.settings.items() if name not in ("min_recall", "thresholds")}
        header = self.header.then("model", "train-classifier", settings | asked)
        if not header.group("fitted_decision"):
            header.learnt |= as_group(self.decision, "fitted_decision")
        header.learnt |= as_group(decision, "decision")
        return type(self)(self.path, header, self.catalog, self.hardware)

    def operating_points(self) -> dict[str, dict[str, Any]]:
        """Each class's threshold, with its recall and false alarms on held-out training bags."""
        return operating_points(self.decision, self.held_out_scores, self.classes)

    def log_operating_points(self) -> None:
        for name, point in self.operating_points().items():
            log.info(operating_line(name, point, self.settings.get("min_recall")))

    # Fitting

    @classmethod  # noqa: B027
    def check_options(cls, options: Mapping[str, Any], data: TrainsOn) -> None:
        """Refuse those of its own options that would have no effect beside the others, or on such data."""

    @classmethod
    def learns_from_boxes(cls, options: Mapping[str, Any], data: TrainsOn) -> bool:
        """Whether `learn` would use `Training.boxes`."""
        return False

    @classmethod
    @abstractmethod
    def settings_for(cls, training: Training, options: ModelOptions, memory: float, seed: int) -> dict[str, Any]:
        """All that settles the fit, beside the bags. It goes into the recipe, and `learn` is given it."""

    @classmethod
    @abstractmethod
    def learn(
        cls, training: Training, settings: dict[str, Any], resources: Resources, checkpoint: Checkpoint
    ) -> tuple[Arrays, np.ndarray]:
        """The weights, and each training bag's margins (B, C) from an inner fit that left it out, or NaN."""

    @classmethod
    def as_scores(cls, margins: np.ndarray, settings: dict[str, Any]) -> np.ndarray:
        """Margins or logits (B, C) on the scale of the model's scores."""
        return margins

    @classmethod
    def decision_for(cls, margins: np.ndarray, labels: np.ndarray, settings: dict[str, Any]) -> Decision:
        """How its scores become labels. With a `negative_class`, margins are over that class's, so 0 parts them."""
        if settings.get("negative_class") is not None:
            return Decision(at_most_one=True, thresholds=np.zeros(labels.shape[1], np.float32))
        return Decision(at_most_one=True) if is_exclusive(labels) else Decision.fit(margins, labels, np.asarray)

    @classmethod
    def header_for(cls, training: Training, options: ModelOptions, memory: float, seed: int) -> Header:
        """The header that `fit` fills in. An output with the same recipe is up to date."""
        settings = {"model": cls.name} | cls.settings_for(training, options, memory, seed)
        return training.header("model", "train-classifier", settings)

    @classmethod
    def fit(cls, training: Training, header: Header, resources: Resources, checkpoint: Checkpoint) -> Self:
        """Train a model as `header` describes it."""
        learnt, margins = cls.learn(training, header.recipe["train-classifier"], resources, checkpoint)
        return cls._assemble(training, header, learnt, margins, resources)

    @classmethod
    def _assemble(
        cls, training: Training, header: Header, learnt: Arrays, margins: np.ndarray, resources: Resources
    ) -> Self:
        settings, labels = header.recipe["train-classifier"], training.catalog.labels
        as_mixed = np.repeat(np.arange(len(labels)), training.stands_for)
        decision = cls.decision_for(margins[as_mixed], labels[as_mixed], settings)
        # Where the bags allow only one fold, the margins are those of a fit that saw them.
        rows = np.flatnonzero(~np.isnan(margins[:, 0]) & training.folds(2, settings["seed"]).any())
        digests = np.array([training.catalog.bags[row].digest for row in rows], object)
        learnt = header.learnt | learnt | as_group(decision, "decision")
        scores = cls.as_scores(margins[rows], settings)
        units, hardware = training._units, resources.hardware
        learnt |= as_group(HeldOut(digests, scores, labels[rows], units[rows]), "held_out")
        if isinstance(training.source, WithKeywords):
            learnt |= as_group(WordClasses.fit(training.source, training), "words")
        if (inputs := ModelInputs(training.source.path, replace(header, learnt=learnt), hardware)).takes_features:
            novelty = Novelty.fit(training, inputs.features(training.source), units, settings["seed"], resources.jobs)
            learnt |= as_group(novelty, "novelty")
        return cls(training.source.path, replace(header, learnt=learnt), training.classes_only, hardware)

    # Scoring

    @abstractmethod
    def score(self, item: Item, evidence: bool) -> Scored:
        """One bag's scores and, with `evidence`, that of its instances."""

    def score_block(self, block: Block, evidence: bool) -> Scored | None:
        """Exactly what `score` gives, for many imported bags at once; or None, to have them scored one by one."""
        return None

    def confidence(self, scores: np.ndarray) -> np.ndarray:
        """Scores (1, C) as numbers from 0 to 1, which is what objects carry."""
        return probabilities(scores, exclusive=False)

    @property
    def has_evidence(self) -> bool:
        """Whether it scores instances, and not only whole bags."""
        return self.inputs.takes_features

    def can_locate(self, kind: str) -> bool:
        """Whether it can say where the evidence lies in an input of this kind."""
        return self.has_evidence and kind != "encodings"

    @property
    def locator(self) -> Locator:
        return Locator(self.recipe)

    @cached_property
    def digest(self) -> str:
        """Tells this model from others."""
        return digest_of_arrays(self.header.learnt | {"classes": np.array(self.classes, object)})

    @cached_property
    def held_out_scores(self) -> HeldOut:
        """Large fits leave only some of their training bags out, and models of the first release keep none."""
        none = HeldOut(np.zeros(0, object), np.zeros((0, len(self.classes))))
        return from_optional_group(HeldOut, self.header.learnt, "held_out") or none

    @cached_property
    def _held_out(self) -> dict[str, np.ndarray]:
        return dict(zip(self.held_out_scores.digest, self.held_out_scores.scores, strict=True))

    def _bag_rows(self, bags: list[Bag], scores: np.ndarray, described: np.ndarray | None, held_out: bool) -> Arrays:
        """scores: (B, C).  described: (B, n, D), the `bag_vectors` of each bag, if the model has a `novelty`."""
        scores, marks = scores.copy(), np.zeros(len(bags), np.int8)
        for i, bag in enumerate(bags if held_out else ()):
            if bag.digest in self._held_out:
                scores[i], marks[i] = self._held_out[bag.digest], 1
        rows = {"bags/scores": scores, "bags/predicted": self.decision(scores).astype(np.int8), "bags/held_out": marks}
        if self.novelty and described is not None:
            novelty = self.novelty(described).astype(np.float32)
            rows["bags/sketch"] = self.novelty.sketch(described)
            rows |= {"bags/novelty": novelty, "bags/unfamiliar": (novelty > 1).astype(np.int8)}
        return rows

    def prediction_block(self, block: Block, evidence: bool, held_out: bool) -> Block | None:
        """`prediction_rows` of many imported bags, without boxes; or None if this model must take them one by one."""
        if not (scored := self.score_block(block, evidence)):
            return None
        encodings, described = block.rows.get("bags/encoding", scored.encoding), None
        if self.novelty and encodings is not None:
            described = bag_vectors({"bags/encoding": encodings}, True)[:, None]
        elif self.novelty:
            features, sizes = block.rows["instances/features"], block.sizes["instances"]
            described = by_bag(lambda stack: bag_vectors({"instances/features": stack}, True), features, sizes)
        rows = self._bag_rows(block.bags, scored.scores, described, held_out)
        return block._replace(rows=rows | (scored.evidence.rows() if scored.evidence else {}))

    def prediction_rows(
        self,
        item: Item,
        locate: bool,
        labels: np.ndarray | None = None,
        held_out: bool = False,
        only: np.ndarray | None = None,
        believed_only: bool = False,
    ) -> Arrays:
        """A bag's rows of a store of predictions, with its keywords and its instances' evidence beside them.

        With `labels` (C,), objects are those of the classes that it is known to hold. With `held_out`, a training
        bag gets the scores of the fit that left it out. `Locator` explains `only` and `believed_only`.
        """
        scores, evidence, attention, encoding = self.score(item, locate)
        own = item.rows if encoding is None else {"bags/encoding": encoding}
        described = bag_vectors(own, "import" in self.recipe)[None] if self.novelty else None
        rows = {name: values for name, values in item.rows.items() if name.startswith("keywords/")}
        rows |= self._bag_rows([item.bag], scores, described, held_out)
        scores, predicted = rows["bags/scores"], rows["bags/predicted"] > 0
        if "keywords/word" in rows and self.ranks_words:
            best = [rows["keywords/word"][keyword] for keyword, _, _ in self.ranked_words(rows)[:1]]
            rows["bags/word"] = np.array(best or [""], object)
        if evidence is None:
            return rows
        present = predicted[0] if labels is None else np.where(labels == 0, predicted[0], labels > 0)
        rows |= evidence.rows() | {"classes/present": present}
        if attention is not None:
            rows["instances/attention"] = attention
        if evidence.boxes is not None:
            found = self.locator(item, evidence, self.confidence(scores)[0], present, only, believed_only)
            rows["bags/boxes"] = found.boxes[None]
            if found.objects is not None:
                objects = found.objects if labels is None else found.objects.take(labels[found.objects.classes] >= 0)
                rows |= {"bags/image": found.image[None]} | objects.best_first().rows()
        return rows

    # Keywords

    @property
    def ranks_words(self) -> bool:
        return self._words is not None

    def word_classes(self, words: np.ndarray, names_only: bool = False) -> np.ndarray:
        """(words, C): how surely each word tells of each class; with `names_only`, 0 if it merely goes with it."""
        assert self._words
        return self._words.of(words, names_only)

    def ranked_words(self, rows: Arrays) -> list[tuple[int, int, float]]:
        """(keyword, class, score) by their indices, best first, from `prediction_rows`."""
        return rank_words(self.word_classes(rows["keywords/word"]), rows["bags/scores"], rows["keywords/weight"])

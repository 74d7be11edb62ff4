"""The steps of `mmil run`. Making them refuses all that can be refused before any work."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import numpy as np

from mmil.codebooks.options import check_codebook_options
from mmil.data.catalog import Catalog
from mmil.data.corrections import read_corrections
from mmil.data.options import DataOptions
from mmil.data.truth import with_truth
from mmil.errors import InputError
from mmil.features.backbones.settings import BACKBONE, backbone_settings, locate_again
from mmil.features.settings import descriptor_names
from mmil.keywords.vectors import vector_settings
from mmil.messages import log
from mmil.models.kinds import choose_kind, unused_resources
from mmil.models.mil_network.model import MilNetwork
from mmil.models.options import TrainsOn
from mmil.models.tagger import nouns_learnt
from mmil.models.thresholds import require_thresholds_for
from mmil.options import changed_options, flag, options_for
from mmil.sources.decoding_options import DECODING, telling_range
from mmil.sources.image_options import divided_options, feature_options
from mmil.sources.keyword_options import NEIGHBOURS, KeywordOptions, KeywordSource, has_captions, read_vocabulary
from mmil.sources.keywords import search_settings
from mmil.sources.selection import SplitTable, parts_of
from mmil.sources.splitting import DrawingOptions, foreseen_split, write_split
from mmil.sources.true_boxes import check_true_boxes
from mmil.stores.reading import is_hdf5
from mmil.workflow.results import ResultsFolder
from mmil.workflow.routes import FITTED, choose_route, fitting_steps
from mmil.workflow.sample import Kept
from mmil.workflow.steps import Step

_FEATURES = ("propose", "extract")
_CLASSIFIER = ("split", *FITTED)
_TAGGER = ("crawl_keywords", "pair_regions")
_OF_CAPTIONS = ("keywords", "vocabulary", "word_vectors")
STAGES = ("extract", *_CLASSIFIER, "propose", *_TAGGER)  # whose options `run` takes; of namesakes, the first counts


@dataclass
class Plan:
    """The steps from DATA to a report, in order. Each phase of planning appends its own."""

    data: Path
    catalog: Catalog
    results: ResultsFolder
    route: str | None
    regions: str | None
    options: dict[str, Any]
    no_captions: bool = False
    steps: list[Step] = field(default_factory=list, init=False)

    def __post_init__(self) -> None:
        self._add_features()
        self.usual_extraction = self.steps[-1]  # whatever scale is chosen
        if self.learns_tagger:
            self._add_tagger()
        else:
            self._add_classifier()
        self.results.refuse_foreign_files(self.steps)

    @property
    def learns_tagger(self) -> bool:
        """With no labels, the classes are the nouns of the images' text."""
        return not self.catalog.labelled.any() and bool(has_captions(self.catalog) or self.options.get("source"))

    @property
    def _takes_captions(self) -> bool:
        """Whether a network is to be offered the labelled images' captions. Its held-out folds decide on them."""
        network = self.options.get("classifier") in (None, MilNetwork.name) and not self.options.get("finetune")
        return (
            network and not self.no_captions and has_captions(self.catalog.take(np.flatnonzero(self.catalog.labelled)))
        )

    @property
    def _paper_features(self) -> bool:
        return bool(descriptor_names(self.options.get("features", BACKBONE)))

    @property
    def _backbone(self) -> str | None:
        if self._paper_features:
            return BACKBONE if self.regions == "segments" else None
        return str(self.options.get("features", BACKBONE))

    def require_device(self) -> None:
        """For a run on this machine, where the first stage that uses --device may come late."""
        if self.options.get("device", "auto") not in ("auto", "cpu"):
            from mmil.compute.devices import choose_device

            choose_device(self.options["device"])

    def fetch_weights(self) -> None:
        """Before jobs are submitted, since a compute node may have no network."""
        if self._backbone:
            backbone_settings(self._backbone, None, 1, crop=False)
        corpus = KeywordSource(cast(KeywordOptions, self.options)).corpus
        if corpus and (self._paper_features or self.options.get("crop") or is_hdf5(corpus)):
            locate_again(search_settings({}, corpus))

    def keep_features_of(self, images: float) -> None:
        """Store the features of at most so many images, and score the others as they stream by.

        If the labelled bags fit, they are stored and all goes as usual. Otherwise a sample of the training bags is.
        """
        sample, whole = self.results.sample, self._users_split or self.results.split
        kept = Kept(self.catalog, self.options, images)
        kept.stands_for(self._parts)  # refuses too small a budget now
        extraction = next(step for step in self.steps if step.name == "extract")
        drawing = next((step for step in self.steps if kept.sampled and step.name == "split"), None)

        def list_sample(table: Path) -> None:
            parts = parts_of(self.catalog, self.data, SplitTable(whole)) if drawing else self._parts
            kept.write(cast(np.ndarray, parts), table)

        def list_split(table: Path) -> None:
            write_split(self.catalog, self._parts == "train", self._parts == "test", table, self.data)

        writing = [Step(list_sample, (), sample, {})]
        if drawing:
            writing[:0] = self._drawn_before(extraction, drawing)
        elif kept.sampled and not self._users_split:
            writing.append(Step(list_split, (), whole, {}))
        table = {"split": sample} if kept.sampled or self._users_split else {}
        changes = {"extract": {"only": sample}, "learn_codebook": table, "train_classifier": table}
        changes["predict"] = options_for("predict", self._only(*DataOptions.__annotations__))
        changes["predict"] |= {"split": whole} if kept.sampled else {}
        steps = []
        for step in self.steps:
            steps += writing if step is extraction else []
            inputs = ([*extraction.inputs, extraction.out],) if step.name == "predict" else step.inputs
            if step is not drawing:
                steps.append(step._replace(inputs=inputs, options=step.options | changes.get(step.name, {})))
        self.steps = steps
        self.results.refuse_foreign_files(steps)

    def _drawn_before(self, extraction: Step, drawing: Step) -> list[Step]:
        """A split must know the copies among all the images. A store of regions is the cheapest that has seen them."""
        if (images := extraction.inputs[0]) != self.data or is_hdf5(images):
            return [drawing._replace(inputs=(images,))]
        reading = self._only(*DataOptions.__annotations__, *DECODING, "negative_label", "jobs") | {"method": "whole"}
        regions = self.results.store("regions")
        return [Step.of("propose", images, out=regions, options=reading), drawing._replace(inputs=(regions,))]

    def _add(self, command: str, *inputs: Any, out: Path | None, options: dict[str, Any]) -> None:
        self.steps.append(Step.of(command, *inputs, out=out, options=options))

    def _only(self, *names: str) -> dict[str, Any]:
        return {name: self.options[name] for name in names if name in self.options}

    def _add_features(self) -> None:
        proposal, extraction = divided_options(self.catalog, self.options, self.regions)
        images = self.data
        if proposal:
            self._add("propose", self.data, out=(images := self.results.store("regions")), options=proposal)
        self._add("extract", images, out=self.results.store("features"), options=extraction)

    def _add_keywords(self) -> Path:
        if vocabulary := self.options.get("vocabulary"):
            read_vocabulary(vocabulary)
        vector_settings(self.options.get("word_vectors"))
        features, keywords = map(self.results.store, ("features", "keywords"))
        self._add("crawl_keywords", features, out=keywords, options=self.options)
        return keywords

    def _add_tagger(self) -> None:
        unused = ["route"] * bool(self.route) + ["no_captions"] * self.no_captions
        unused += changed_options(self.options, _CLASSIFIER, (*_TAGGER, "extract"))
        unused += [name for name, value in self._only("truth", "truth_masks").items() if value]
        if unused:
            raise InputError(f"{flag(unused[0])} is for labelled images; {self.data} has none, so it trains a tagger")
        KeywordSource(cast(KeywordOptions, self.options)).check(
            self.data, self.catalog, self.options.get("neighbours", NEIGHBOURS)
        )
        parts_of(self.catalog, self.data, self._table(self.options.get("split")))
        keywords = self._add_keywords()
        features, model, pairs = map(self.results.store, ("features", "model", "pairs"))
        self._add("pair_regions", features, keywords, out=pairs, options=self.options | {"save_model": model})
        self.steps.append(Step(nouns_learnt, (model,), None, {}))
        self._add_predictions()
        self._add_report([pairs])

    def _add_classifier(self) -> None:
        self.catalog.require_labels(self.data)
        route = choose_route(self.route, self._paper_features, self.options)
        joint = route == "network" and self._takes_captions
        taken = {name: value for name, value in self.options.items() if not (joint and name in _OF_CAPTIONS)}
        if unused := changed_options(taken, _TAGGER, but=(*_FEATURES, *_CLASSIFIER)):
            raise InputError(
                f"{flag(unused[0])} is for images without labels; `train-classifier` takes keywords beside labels"
            )
        tokens = not self._paper_features and not self.options.get("crop")
        kind = choose_kind(self.options, TrainsOn(route == "codebook", joint, tokens, joint=joint))
        if not (self._backbone or kind is MilNetwork):
            self._refuse_accelerators()
        if route == "codebook":
            check_codebook_options(self.options)
        if self.options.get("min_recall"):
            require_thresholds_for(self.catalog.labels[self.catalog.labelled], self.data)
        if route == "network" and "memory" in unused_resources(self.options, False):
            raise InputError("--memory has no effect on --classifier svm; leave it out")
        self._check_corrections()
        split = {"split": self._add_split()}
        self._keep_brightness()
        if tokens and kind is MilNetwork:
            self._add_scale(None if self.steps[-1].name == "split" else split["split"])
        stores = [self.results.store("features"), *([self._add_keywords()] if joint else [])]
        self.steps += fitting_steps(stores, self.results.path, route, self.options | split)
        trained_on = self.steps[-1].inputs[0]
        self._add_predictions()
        predictions = [self.results.store("predictions")]
        scoring = self._only("columns", "jobs", "truth", "truth_masks")
        with_truth(self.catalog, scoring.get("truth"), scoring.get("truth_masks"), scoring.get("columns"))
        self._add("evaluate", predictions, out=None, options=scoring | split)
        self._add_report(trained_on)

    def _check_corrections(self) -> None:
        """They take effect from the fits on, so that they change neither the features nor the split."""
        if table := self.options.get("corrections"):
            read_corrections(table)
        if boxes := self.options.get("true_boxes"):
            check_true_boxes(boxes, self.catalog, self.options.get("columns"))

    def _keep_brightness(self) -> None:
        """Give deep images one range, where stretching each by its own would hide what tells the classes apart."""
        if is_hdf5(self.data) or not (found := telling_range(self.catalog, self._parts == "train", self.options)):
            return
        log.info(f"the classes differ in brightness, so --value-range={found} serves all images; `each` overrules that")
        fixed = {"value_range": found}
        self.options = self.options | fixed
        self.steps = [
            step._replace(options=step.options | fixed) if step.name in _FEATURES else step for step in self.steps
        ]
        self.usual_extraction = next(step for step in self.steps if step.name == "extract")

    def _add_scale(self, table: Path | None) -> None:
        """Begin by choosing the scale, unless the options settle it. `table` is the user's split."""
        first, scale = self.steps[0], self.results.store("scale")
        given = feature_options(self.options)
        if (
            first.name != "extract"
            or is_hdf5(self.data)
            or self.options.get("labels_only")
            or {"size", "tiles", "mid_layers"} & {*given}
        ):
            return
        options = self.options | {"split": table, "keep_for": first.out}
        like = {name: value for name, value in first.options.items() if name not in given} | {"like": scale}
        self.steps[:1] = Step.of("choose_scale", self.data, out=scale, options=options), first._replace(options=like)

    def _refuse_accelerators(self) -> None:
        for name, met in (("device", ("auto", "cpu")), ("precision", ("auto", "float32")), ("gpus", ("0",))):
            if self.options.get(name) not in (None, *met):
                raise InputError(f"{flag(name)} is for a backbone or the network; paper features and SVMs use neither")

    def _add_split(self) -> Path | None:
        """The table that the fits are given: the user's or a drawn one. None leaves it to the data set's own split."""
        table, here, drawing = (
            self.options.get("split"),
            self.results.split,
            self._only(*DrawingOptions.__annotations__),
        )
        if not table and here.exists() and not self.results.is_own(here):
            rivals = [flag(name) for name, value in drawing.items() if value]
            rivals += [f"the split of {self.data}"] * any(bag.split for bag in self.catalog.bags)
            if rivals:
                raise InputError(
                    f"{here}: is not one that `run` wrote, and conflicts with {rivals[0]}; "
                    "move it away, or give only --split to use it"
                )
            table = here
        self._parts, draws = foreseen_split(
            self.catalog, self.data, self._table(table), cast(DrawingOptions, drawing), **self._only("seed")
        )
        self._users_split = table
        if not draws:
            if table != self.options.get("split"):
                log.info(f"{here}: is not one that `run` wrote, so it is kept, and used as --split")
            return table
        self._add("split", self.results.store("features"), out=here, options=self.options)
        return here

    def _table(self, split: Path | None) -> SplitTable | None:
        return SplitTable(split, self.options.get("columns")) if split else None

    def _add_predictions(self) -> None:
        options = self._only("device", "precision", "jobs") | {"model": self.results.store("model"), "held_out": True}
        self._add("predict", [self.results.store("features")], out=self.results.store("predictions"), options=options)

    def _add_report(self, others: list[Path]) -> None:
        features, model, predictions = map(self.results.store, ("features", "model", "predictions"))
        options = self.options | ({} if self.options.get("truth") else {"columns": None})
        self._add("report", [features, *others, model, predictions], out=self.results.report, options=options)

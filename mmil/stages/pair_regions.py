"""`mmil pair-regions`"""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from mmil.compute.checkpoints import Checkpoint
from mmil.engine.per_bag import write_store
from mmil.errors import InputError
from mmil.features.backbones.extractor import Hardware
from mmil.messages import count, log
from mmil.models.kinds import load
from mmil.models.model import Model
from mmil.models.options import Resources
from mmil.models.pairs import VERSION, pair_rows
from mmil.models.tagger import Tagger, noun_training
from mmil.options import (
    MEMORY,
    Columns,
    Device,
    Help,
    Jobs,
    Memory,
    Out,
    Precision,
    Seed,
    Split,
    changed_options,
    flag,
    stage,
)
from mmil.sources.derived import Derived
from mmil.sources.joining import WithKeywords
from mmil.sources.selection import SplitTable, Training
from mmil.stores.contents import Arrays, Header, Item
from mmil.stores.outputs import claim
from mmil.stores.reading import Store


@stage
def pair_regions(
    features: Annotated[Path, Help("A store of features.")],
    keywords: Annotated[Path, Help("A store of the same images' keywords.")],
    out: Out,
    *,
    model: Annotated[Path | None, Help("A joint model or a tagger. Default: learn from the keywords alone.")] = None,
    save_model: Annotated[Path | None, Help("Keep what was learnt, as a tagger for `predict`.")] = None,
    split: Split = None,
    nouns: Annotated[int, Help("Most nouns to learn.", least=1, most=2000)] = 200,
    least_bags: Annotated[int, Help("Training bags that a noun needs.", least=2)] = 5,
    memory: Memory = MEMORY,
    seed: Seed = 0,
    columns: Columns = None,
    device: Device = "auto",
    precision: Precision = "auto",
    jobs: Jobs = None,
) -> Path:
    """Give each image's keywords their objects: boxes, masks and scores.

    Example: mmil pair-regions features.h5 keywords.h5 --save-model tagger.h5 -o pairs.h5
    """
    learning = {"save_model": save_model, "split": split, "nouns": nouns, "least_bags": least_bags}
    if model and (unused := changed_options(learning | {"memory": memory, "seed": seed}, [pair_regions])):
        raise InputError(f"{flag(unused[0])} is for learning from the keywords; with --model nothing is learnt")
    if save_model and save_model.resolve() == out.resolve():
        raise InputError(f"{out}: the pairs and the tagger need a file each")
    hardware, inputs = Hardware(device, precision), [features, keywords, model, split]
    with Store(features, "features") as regions, Store(keywords, "keywords") as words:
        joined = WithKeywords(regions, words)
        settings: dict[str, Any] = {"keywords": joined.header.recipe["crawl-keywords"], "version": VERSION}
        if model:
            loaded = load(model, device=device, precision=precision)
            if not (loaded.inputs.takes_features and loaded.ranks_words):
                raise InputError(f"{model}: is neither a joint model nor a tagger; train one on features and keywords")
            settings["model"] = loaded.digest
            loaded.inputs.require_fitting(regions, words if loaded.inputs.takes_keywords else None)
        else:
            training = noun_training(regions, joined, SplitTable(split, columns) if split else None, nouns, least_bags)
            header = Tagger.header_for_nouns(training, settings["keywords"], seed)
            settings["model"] = header.recipe["train-classifier"]
            with claim(out, "pairs", inputs) as output:  # refuses a wrong path before the long part
                if not save_model and output.up_to_date(_header(regions, settings, header), regions.catalog):
                    return out
            loaded = _tagger(training, header, save_model, inputs, Resources(hardware, memory, jobs))
        pairs = Derived(joined, _header(regions, settings, loaded.header), lambda item: _pairs(item, loaded))
        return write_store(pairs, out, inputs, jobs, named=True)


def _header(regions: Store, settings: dict[str, Any], model: Header) -> Header:
    return replace(Header("features", regions.recipe).then("pairs", "pair-regions", settings), history=model.history)


def _tagger(
    training: Training, header: Header, path: Path | None, inputs: list[Path | None], resources: Resources
) -> Model:
    with claim(path, "model", inputs) if path else nullcontext() as output:
        if path and output and output.up_to_date(header):
            return load(path, **resources.hardware._asdict())
        checkpoint = output.checkpoint(header, training.classes_only) if output else Checkpoint({}, None)
        tagger = Tagger.fit(training, header, resources, checkpoint)
        if output:
            output.write_store(tagger.header, tagger.catalog)
    quality = [f"{noun} {100 * of['ap']:.0f}" for noun, of in tagger.figures().items()]
    log.info(f"learnt {count(len(quality), 'noun')}; held-out AP: {', '.join(quality)}")
    return tagger


def _pairs(item: Item, model: Model) -> Arrays:
    named = model.word_classes(item.rows["keywords/word"], names_only=True).max(axis=0, initial=0) > 0
    return pair_rows(item._replace(rows=model.prediction_rows(item, locate=True, only=named)), model)

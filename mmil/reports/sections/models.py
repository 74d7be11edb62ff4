"""The stores of predictions that a page shows: those that were given, and one made for each model that has none."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmil.engine.per_bag import each_bag
from mmil.errors import InputError
from mmil.messages import count
from mmil.models.model import Model
from mmil.models.predictions import Predicted
from mmil.reports.sections.materials import Materials
from mmil.reports.wording import noun_of
from mmil.sources.joining import WithKeywords
from mmil.sources.selection import bags_to_score
from mmil.stores.compatibility import made_alike
from mmil.stores.contents import Source
from mmil.stores.reading import Store
from mmil.stores.writing import Writer

_MOST_BAGS = 5000


class Shown(NamedTuple):
    """Predictions, with the file that the page names them by and that of their model, if it was given."""

    store: Store
    name: Path
    model: Path | None


def predictions_to_show(
    stores: list[Store], models: list[Model], scratch: Path, materials: Materials
) -> Iterator[Shown]:
    """New stores are written into `scratch`, and are the caller's to close."""
    given = [store for store in stores if store.kind == "predictions"]
    given += [
        store
        for store in stores
        if store.kind == "sweep" and "predict" in store.recipe and all(store.recipe != each.recipe for each in given)
    ]
    digests = [store.recipe["predict"].get("model") for store in given]
    for store, digest in zip(given, digests, strict=True):
        yield Shown(store, store.path, next((model.path for model in models if model.digest == digest), None))
    for number, model in enumerate(model for model in models if model.digest not in digests):
        features, encodings = (_input(model, stores, kind) for kind in ("features", "encodings"))
        locate = bool(features) and model.can_locate("features")
        if bags := features if locate else encodings or features:
            path = scratch / f"{number}.h5"
            _write(Predicted(model, bags, locate, maps=locate), path, model.path, materials)
            yield Shown(Store(path), model.path, model.path)
        else:
            materials.notices.append(f"{model.path} is not scored: none of these stores was made as its own were.")


def _input(model: Model, stores: list[Store], kind: str) -> Source | None:
    """The first store of `kind` that the model takes, with the keywords that it needs."""
    source = next((store for store in stores if store.kind == kind and made_alike(store, model.recipe)), None)
    if not model.inputs.takes_keywords:
        return source and model.inputs.features(source)
    keywords = next((store for store in stores if store.kind == "keywords"), None)
    model.inputs.require_fitting(None, keywords)
    base = source if model.inputs.takes_features else keywords
    return WithKeywords(base, keywords) if base and keywords else None


def _write(predicted: Predicted, path: Path, model: Path, materials: Materials) -> None:
    """Predict the test bags, or all bags if there are none; of many, a seeded sample."""
    catalog = predicted.catalog
    try:
        indices, kind = bags_to_score(predicted, catalog.labelled, predicted.header.history, None, False)[0], "test "
    except InputError:
        indices, kind = list(range(len(catalog.bags))), ""
    if len(indices) > _MOST_BAGS:
        materials.notices.append(
            f"{model} is scored here on {_MOST_BAGS:,} of {count(len(indices), kind + noun_of(catalog))}. "
            "For all, make the report from a store of predictions."
        )
        indices = sorted(np.random.default_rng(0).permutation(indices)[:_MOST_BAGS].tolist())
    writer = Writer(path, "predictions")
    try:
        for _, item in each_bag(predicted, indices, materials.jobs, "scoring"):
            writer.append(item.rows)
        writer.finish(predicted.header, catalog.take(indices))
    except BaseException:
        writer.abandon()
        raise

"""A model's scores, its evidence on some images, and its most confident mistakes."""

from itertools import compress
from typing import Any

import numpy as np

from mmil.engine.per_bag import each_bag
from mmil.errors import InputError
from mmil.evaluation.outcome import Outcome
from mmil.evaluation.scoring import outcome_of, scored_bags
from mmil.models.model import Model
from mmil.reports import drawing, plots
from mmil.reports.sections.materials import Materials
from mmil.sources.joining import WithKeywords
from mmil.sources.selection import bags_to_score
from mmil.stores.compatibility import made_alike
from mmil.stores.contents import Source
from mmil.stores.reading import Store

_MOST_BAGS, _UNLABELLED_BAGS = 5000, 300
_MISTAKES = 10

Case = tuple[int, str, str]  # a bag, the class whose evidence is shown, and a title


def model_section(model: Model, stores: list[Store], photos: int, materials: Materials) -> dict[str, Any]:
    section: dict[str, Any] = {"name": str(model.path), "figures": None, "evidence": [], "mistakes": []}
    encodings, features = (_input(model, stores, kind) for kind in ("encodings", "features"))
    source = encodings or features
    if source is None:
        materials.notices.append(f"{model.path} is not scored: none of these stores was made as its own were.")
        return section
    located = features if features and model.can_locate("features") and features.catalog.bags[0].images else None
    if located and located.catalog.names != source.catalog.names:
        located = None
    try:
        if "nouns/ap" in model.learnt:
            raise InputError("its classes are nouns, which have no true labels")
        indices, counts = bags_to_score(source, source.catalog.labelled, model.header.history, None, include_seen=False)
        if len(indices) > _MOST_BAGS:
            materials.notices.append(f"{model.path} is scored here on {_MOST_BAGS:,} of {len(indices):,} test bags.")
            indices = sorted(np.random.default_rng(0).permutation(indices)[:_MOST_BAGS].tolist())
        items, _ = scored_bags(model, source, indices, materials.jobs)
        outcome = outcome_of(model, source, items)
    except InputError as error:
        materials.notices.append(f"{model.path} is not scored: {error}.")
        if located:
            section["evidence"] = _photos(model, located, _likeliest(model, located, photos, materials), materials)
        return section
    figures: dict[str, Any] = counts | {"bags": len(items)} | outcome.figures()
    scores, labels, stem = (
        outcome.columns["scores"],
        outcome.columns["labels"],
        "-".join(model.path.with_suffix("").parts[-2:]),
    )
    made = {"Confusion": plots.confusion(**figures["confusion"])} if "confusion" in figures else {}
    made["Precision and recall"] = plots.precision_recall_curves(outcome.classes, scores, labels)
    section |= {
        "figures": figures,
        "plots": {name: materials.plot(f"{stem} {name.lower()}", axes) for name, axes in made.items()},
    }
    if located:
        right = outcome.columns["decided"] & (labels > 0)
        section["evidence"] = _photos(
            model, located, _examples(list(items), outcome.classes, scores, right, photos), materials
        )
        section["mistakes"] = _photos(model, located, _mistakes(list(items), outcome, model), materials)
    return section


def _input(model: Model, stores: list[Store], kind: str) -> Source | None:
    """The first store of `kind` that the model takes, with the keywords that it needs."""
    source = next((store for store in stores if store.kind == kind and made_alike(store, model.recipe)), None)
    if "crawl-keywords" not in model.recipe:
        return source and model.features(source)
    keywords = next((store for store in stores if store.kind == "keywords"), None)
    model.require_fitting(None, keywords)
    base = source if model.sees_images else keywords
    return WithKeywords(base, keywords) if base and keywords else None


def _examples(bags: list[int], classes: list[str], scores: np.ndarray, found: np.ndarray, most: int) -> list[Case]:
    """For each class, bags in which it was found, from the surest down to middling ones."""
    each = int(np.clip(most // len(classes), 1, 4))
    cases = []
    for c, name in enumerate(classes[:most]):
        ranked = [row for row in np.argsort(-scores[:, c], kind="stable") if found[row, c]]
        cases.append([(bags[row], name, name) for row in ranked[:: max(1, len(ranked) // (2 * each))][:each]])
    return [of_class[i] for i in range(each) for of_class in cases if i < len(of_class)]


def _likeliest(model: Model, source: Source, most: int, materials: Materials) -> list[Case]:
    indices = list(range(0, len(source.catalog.bags), 1 + len(source.catalog.bags) // _UNLABELLED_BAGS))
    items = {
        i: item for i, item in each_bag(model.scored(source, False), indices, materials.jobs, "scoring") if item.rows
    }
    scores = np.array([item.rows["bags/scores"][0] for item in items.values()]).reshape(-1, len(model.classes))
    return _examples(list(items), model.classes, scores, model.decide(scores), most)


def _mistakes(bags: list[int], outcome: Outcome, model: Model) -> list[Case]:
    """Wrong classes that were chosen, the highest scores first; then true ones that were missed, the lowest first."""
    scores, decided, labels = (
        outcome.columns[name][:, : len(model.classes)] for name in ("scores", "decided", "labels")
    )
    missed = ~decided & (labels > 0) & ~(decided & (labels < 0)).any(axis=1, keepdims=True)
    cases = []
    for wrong, order, most in ((decided & (labels < 0), -scores, _MISTAKES), (missed, scores, _MISTAKES // 2)):
        for row, c in np.argwhere(wrong)[np.argsort(order[wrong], kind="stable")][:most]:
            truth = (
                ", ".join(compress(outcome.classes, outcome.columns["labels"][row] > 0))
                or model.negative_label
                or "nothing"
            )
            name = model.classes[c]
            cases.append((bags[row], name, f"{name}, but is {truth}" if decided[row, c] else f"missed {name}"))
    return cases


def _photos(model: Model, source: Source, cases: list[Case], materials: Materials) -> list[drawing.Photo]:
    photos, bags = [], [bag for bag, _, _ in cases]
    for (_, name, title), (_, item) in zip(
        cases, each_bag(model.scored(source, True), bags, materials.jobs, "drawing"), strict=True
    ):
        rows, c = item.rows, model.classes.index(name)
        if rows and (picture := materials.picture(source.catalog, image := item.bag.images[rows["bags/image"][0, c]])):
            here = rows["instances/image"] == rows["bags/image"][0, c]
            heat = rows["instances/boxes"][here], rows["instances/scores"][here, c]
            note = f"score {rows['bags/scores'][0, c]:.2f} · {image.path}"
            photos.append(
                drawing.photo(picture, 320, rows["bags/boxes"][0, c], heat)._replace(
                    title=title, note=note, tags=[title]
                )
            )
    return photos

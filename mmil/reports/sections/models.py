"""A model's scores, its evidence on some images, and its most confident mistakes."""

from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from mmil.compute.threads import in_order
from mmil.engine.per_bag import each_bag
from mmil.errors import InputError, some
from mmil.evaluation.outcome import Outcome
from mmil.evaluation.scoring import has_true_objects, outcome_of, read_test_bags
from mmil.geometry.masks import Objects
from mmil.messages import count, progress
from mmil.models.model import Model
from mmil.models.predictions import Predicted
from mmil.reports import drawing, plots
from mmil.reports.sections.materials import Materials
from mmil.sources.joining import WithKeywords
from mmil.stores.compatibility import made_alike
from mmil.stores.contents import Source, stacked
from mmil.stores.predictions import model_classes, strangest_first
from mmil.stores.reading import Store

_MOST_BAGS, _UNLABELLED_BAGS = 5000, 300
_MISTAKES = 10

Case = tuple[int, str, str]  # a bag, the class whose evidence is shown, and a title


def model_sections(models: list[Model], stores: list[Store], photos: int, materials: Materials) -> list[dict[str, Any]]:
    """One for each store of predictions, and one for each model that none of those came from."""
    predictions = [store for store in stores if store.kind == "predictions"]
    shown: list[tuple[Path, Source, Source | None]] = []
    for store in predictions:
        settings = store.recipe["predict"]
        model = next((model for model in models if model.digest == settings.get("model")), None)
        shown.append((store.path, store, _with_evidence(model, stores, store) if model else None))
    for model in models:
        if any(model.digest == store.recipe["predict"].get("model") for store in predictions):
            continue
        if bags := _input(model, stores, "encodings") or _input(model, stores, "features"):
            locate = has_true_objects(bags.catalog) and model.can_locate(bags.header.kind)
            shown.append((model.path, Predicted(model, bags, locate), _with_evidence(model, stores, bags)))
        else:
            materials.notices.append(f"{model.path} is not scored: none of these stores was made as its own were.")
    return [_section(*each, photos // len(shown), materials) for each in shown]


def _section(
    path: Path, predictions: Source, evidence: Source | None, photos: int, materials: Materials
) -> dict[str, Any]:
    """`evidence` gives the same bags with their instances' evidence, if a model and features are at hand."""
    section: dict[str, Any] = {"name": str(path), "figures": None, "evidence": [], "mistakes": [], "unfamiliar": []}
    stored = isinstance(predictions, Store)
    located = predictions if isinstance(predictions, Store) and "bags/image" in predictions.shapes() else evidence

    def drawn(cases: list[Case]) -> list[drawing.Photo]:
        assert located
        return _photos(located, evidence, cases, materials)

    if isinstance(predictions, Store) and (strange := _unfamiliar(predictions)):
        names = some([predictions.catalog.bags[case[0]].name for case in strange], 5)
        materials.notices.append(f"{path} marks {count(len(strange), 'bag')} as unfamiliar: {names}.")
        section["unfamiliar"] = drawn(strange[:_MISTAKES]) if located else []
    try:
        items, counts = read_test_bags(predictions, None, False, materials.jobs, None if stored else _MOST_BAGS)
    except InputError as error:
        materials.notices.append(f"{path} is not scored: {error}.")
        return section | {"evidence": drawn(_likeliest(predictions, photos, materials)) if located else []}
    if not stored and counts.get("unfamiliar"):
        materials.notices.append(f"{path} marks {count(counts['unfamiliar'], 'test bag')} as unfamiliar.")
    if "sampled_from" in counts:
        materials.notices.append(f"{path} is scored here on {_MOST_BAGS:,} of {counts['sampled_from']:,} test bags.")
    if predictions.header.recipe["predict"]["use_labels"]:
        materials.notices.append(f"{path} was made with --use-labels, so its boxes had the true labels' help.")
    outcome, stem = outcome_of(predictions, items), "-".join(path.with_suffix("").parts[-2:])
    figures: dict[str, Any] = counts | outcome.figures()
    scores, labels = outcome.columns["scores"], outcome.columns["labels"]
    made = {"Confusion": plots.confusion(**figures["confusion"])} if "confusion" in figures else {}
    made["Precision and recall"] = plots.precision_recall_curves(outcome.classes, scores, labels)
    section["figures"] = figures
    section["plots"] = {name: materials.plot(f"{stem} {name.lower()}", axes) for name, axes in made.items()}
    if located:
        right = outcome.columns["decided"] & (labels > 0)
        section["evidence"] = drawn(_examples(list(items), outcome.classes, scores, right, photos))
        section["mistakes"] = drawn(_mistakes(list(items), outcome, len(model_classes(predictions))))
    return section


def _input(model: Model, stores: list[Store], kind: str) -> Source | None:
    """The first store of `kind` that the model takes, with the keywords that it needs."""
    source = next((store for store in stores if store.kind == kind and made_alike(store, model.recipe)), None)
    if not model.inputs.takes_keywords:
        return source and model.inputs.features(source)
    keywords = next((store for store in stores if store.kind == "keywords"), None)
    model.inputs.require_fitting(None, keywords)
    base = source if model.inputs.takes_features else keywords
    return WithKeywords(base, keywords) if base and keywords else None


def _with_evidence(model: Model, stores: list[Store], same_bags: Source) -> Source | None:
    features = _input(model, stores, "features") if model.can_locate("features") else None
    if not (features and features.catalog.bags[0].images):
        return None
    ours, theirs = ([bag.digest for bag in each.catalog.bags] for each in (features, same_bags))
    return Predicted(model, features, True, details=True) if ours == theirs else None


def _examples(bags: list[int], classes: list[str], scores: np.ndarray, found: np.ndarray, most: int) -> list[Case]:
    """For each class, bags in which it was found, from the surest down to middling ones."""
    each = int(np.clip(most // len(classes), 1, 4))
    cases = []
    for c, name in enumerate(classes[:most]):
        ranked = [row for row in np.argsort(-scores[:, c], kind="stable") if found[row, c]]
        cases.append([(bags[row], name, name) for row in ranked[:: max(1, len(ranked) // (2 * each))][:each]])
    return [of_class[i] for i in range(each) for of_class in cases if i < len(of_class)]


def _likeliest(predictions: Source, most: int, materials: Materials) -> list[Case]:
    bags = len(predictions.catalog.bags)
    some = each_bag(predictions, range(0, bags, 1 + bags // _UNLABELLED_BAGS), materials.jobs, "scoring")
    read = {index: item.rows for index, item in some if item.rows}
    if not (rows := stacked(list(read.values()))):
        return []
    return _examples(list(read), model_classes(predictions), rows["bags/scores"], rows["bags/predicted"] > 0, most)


def _unfamiliar(store: Store) -> list[Case]:
    """The bags that are unlike any in training, the strangest first, each with its best class."""
    if not (bags := strangest_first(store)):
        return []
    best = [store.catalog.classes[c] for c in store.array("bags/scores")[bags].argmax(axis=1)]
    return [(bag, name, f"best guess: {name}") for bag, name in zip(bags, best, strict=True)]


def _mistakes(bags: list[int], outcome: Outcome, known: int) -> list[Case]:
    """Wrong classes that were chosen, the highest scores first; then true ones that were missed, the lowest first."""
    scores, decided, labels = (outcome.columns[name][:, :known] for name in ("scores", "decided", "labels"))
    missed = ~decided & (labels > 0) & ~(decided & (labels < 0)).any(axis=1, keepdims=True)
    cases = []
    for wrong, order, most in ((decided & (labels < 0), -scores, _MISTAKES), (missed, scores, _MISTAKES // 2)):
        for row, c in np.argwhere(wrong)[np.argsort(order[wrong], kind="stable")][:most]:
            truth = (
                ", ".join(compress(outcome.classes, outcome.columns["labels"][row] > 0))
                or outcome.negative_label
                or "nothing"
            )
            name = outcome.classes[c]
            cases.append((bags[row], name, f"{name}, but is {truth}" if decided[row, c] else f"missed {name}"))
    return cases


def _photos(located: Source, evidence: Source | None, cases: list[Case], materials: Materials) -> list[drawing.Photo]:
    """Each case's image with the believed objects of its class, or else its best box, and the glow of any evidence."""

    def photo(case: Case) -> drawing.Photo | None:
        bag, rows, _ = located.read(case[0])
        if not rows:
            return None
        c = located.catalog.classes.index(case[1])
        image = bag.images[shown := rows["bags/image"][0, c]]
        if not (picture := materials.picture(located, image)):
            return None
        found, heat = Objects.from_rows(rows).chosen(), None
        found = found.take((found.classes == c) & (found.image == shown))
        if evidence and (each := rows if evidence is located else evidence.read(case[0]).rows):
            here = each["instances/image"] == shown
            heat = each["instances/boxes"][here], each["instances/scores"][here, c]
        boxes = found.boxes if len(found) else rows["bags/boxes"][0, c]
        note = f"score {rows['bags/scores'][0, c]:.2f} · {image.path}"
        return drawing.photo(picture, 320, boxes, heat, found.masks)._replace(title=case[2], note=note, tags=[case[2]])

    photos = progress(
        in_order(photo, cases, materials.jobs, waiting=(evidence or located).waiting), len(cases), "drawing", "images"
    )
    return [each for each in photos if each]

"""All that a page shows, gathered from its stores."""

import json
import os
import tempfile
from contextlib import ExitStack
from itertools import chain, zip_longest
from pathlib import Path
from typing import Any

import numpy as np

from mmil.codebooks.options import has_g_codes
from mmil.compute.digests import digest_of
from mmil.errors import some
from mmil.evaluation.names import FIGURES
from mmil.features.backbones.extractor import Hardware
from mmil.messages import count
from mmil.models.kinds import model_in
from mmil.reports.sections.cases import Cases, Part, Room
from mmil.reports.sections.codes import codes_section
from mmil.reports.sections.data import data_section
from mmil.reports.sections.materials import Materials
from mmil.reports.sections.models import Shown, predictions_to_show
from mmil.reports.sections.pairs import pairs_section
from mmil.reports.sections.scores import scores_section
from mmil.reports.sections.thumbnails import thumbnails
from mmil.reports.wording import no_class, noun_of
from mmil.stores.compatibility import made_alike
from mmil.stores.kinds import KINDS_WITH_BAGS
from mmil.stores.reading import Store

_PAGE_BYTES, _PICTURE_BYTES, _LEAST_PICTURE_BYTES = 23_000_000, 16_000_000, 2_000_000


def content_of(stores: list[Store], out: Path, hardware: Hardware, materials: Materials) -> dict[str, Any]:
    """The values that `template/page.html` takes, for a page that will lie at `out`."""

    def of_kind(*kinds: str) -> list[Store]:
        return [store for kind in kinds for store in stores if store.kind == kind]

    data = next((store for store in of_kind(*KINDS_WITH_BAGS, "sweep") if store.catalog.bags), None)
    codebooks = []
    for store in [store for store in of_kind("codebook", "model") if has_g_codes(store.recipe)][:1]:
        features = (each for each in of_kind("features") if made_alike(each, store.recipe))
        codebooks.append(codes_section(store, next(features, None), materials))
    content = {
        "title": (data and Path(data.catalog.root).name) or stores[0].path.name,
        "data": data and data_section(data, materials),
        "pairs": [group for store in of_kind("pairs")[:1] for group in pairs_section(store, materials)],
        "sweeps": [_sweep(store, materials) for store in of_kind("sweep")],
        "codebooks": codebooks,
        "recipes": {str(store.path): store.recipe for store in stores},
    }
    models = [model_in(store, hardware) for store in of_kind("model")]
    with ExitStack() as stack:
        scratch, shown = Path(stack.enter_context(tempfile.TemporaryDirectory())), []
        for each in predictions_to_show(stores, models, scratch, materials):
            shown.append(each)
            if each.store not in stores:
                stack.enter_context(each.store)
        content |= _predictions(shown, out, len(json.dumps(content, default=str)), materials)
    if missing := sorted(materials.missing):
        gone = f"{count(len(missing), 'image')} could not be shown, being gone or changed ({some(missing)})."
        materials.notices.append(f"{gone} If they have moved, --images names their new root.")
    return content | {"notices": materials.notices}


def _sweep(store: Store, materials: Materials) -> dict[str, Any]:
    """Its table, and a plot if it compares codebooks."""
    columns = store.header.group("sweep")
    figure = "mean_class_accuracy" if "mean_class_accuracy" in columns else "map"
    trials = zip(columns["method"], columns["words"], strict=True)
    if columns["words"].any():
        materials.keep(store.path.stem, "sweep", columns, figure)
    return {
        "name": store.path.name,
        "plot": len(columns["words"]) > 1 and materials.plot(store.path.stem, "sweep", columns, figure),
        "trials": [f"{method}, {words} codes" if words else "" for method, words in trials],
        "figures": {
            name: [*zip(columns[name].tolist(), np.nan_to_num(columns[f"{name}_deviation"]).tolist(), strict=True)]
            for name in FIGURES
            if name in columns
        },
    }


def _predictions(shown: list[Shown], out: Path, used: int, materials: Materials) -> dict[str, Any]:
    """The sections about each store of predictions, and the data for the script. `used` bytes are taken already."""
    sections, packed, wanted = [], [], []
    for each in shown:
        store, section = each.store, scores_section(each, materials)
        cases, root = Cases(store, section["tested"], Room().shared_by(len(shown))), Path(store.catalog.root)
        packed.append(
            cases.packed()
            | {
                "model": str(each.model or "model.h5"),
                "folder": _folder(root, out),
                "key": digest_of(json.dumps([str(root.resolve()), store.catalog.classes]).encode()),
            }
        )
        wanted.append([(store, store.catalog.bags[bag].images[position]) for bag, position in cases.pictured])
        sections.append(section | _about(each, cases))
    room = int(np.clip(_PAGE_BYTES - used - len(json.dumps(packed)), _LEAST_PICTURE_BYTES, _PICTURE_BYTES))
    pictures = thumbnails([*filter(None, chain(*zip_longest(*wanted)))], room, materials)
    for each, section in zip(shown, sections, strict=True):
        images = [image for bag in each.store.catalog.bags for image in bag.images]
        unpictured = sum(image.digest not in pictures for image in images)
        section |= {"images": len(images), "unpictured": unpictured}
    return {"models": sections, "script_data": {"models": packed, "pictures": pictures}}


def _about(shown: Shown, cases: Cases) -> dict[str, Any]:
    catalog, recipe = shown.store.catalog, shown.store.recipe
    said = np.column_stack([cases.said, ~cases.said.any(axis=1)]).sum(axis=0).tolist()
    return {
        "noun": noun_of(catalog),
        "none": no_class(catalog),
        "bags": len(catalog.bags),
        "parts": {part.name.lower(): int((cases.parts == part).sum()) for part in Part},
        "predicted": dict(zip([*catalog.classes, no_class(catalog)], said, strict=True)),
        "lists": {name: len(entries) for name, entries in cases.lists.items()},
        "strangest": some([catalog.bags[entry.bag].name for entry in cases.lists.get("unfamiliar", ())]),
        "folds": recipe.get("cross-validate"),
        "model": str(shown.model or "model.h5"),
        "scores_each": cases.scores_each if cases.scores_each < cases.known else None,
        "without_boxes": cases.without_boxes,
    }


def _folder(root: Path, out: Path) -> list[str] | None:
    """The way from the page to the images, if they are there."""
    return list(Path(os.path.relpath(root.resolve(), out.resolve().parent)).parts) if root.is_dir() else None

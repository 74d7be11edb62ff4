"""G-codes: each code's strongest patches, where it fires, and the objective."""

from typing import Any

import numpy as np

from mmil.codebooks.codebook import Codebook
from mmil.compute.groups import from_group
from mmil.compute.threads import in_order
from mmil.messages import progress
from mmil.reports import drawing
from mmil.reports.sections.materials import Materials
from mmil.sources.instances import instances_of
from mmil.stores.reading import Store

_BAGS, _PATCHES, _SIDE = 30, 6, 64  # bags searched for each class, and patches shown for each code
_MOST_CODES = 700


def codes_section(codebook: Store, features: Store | None, materials: Materials) -> dict[str, Any]:
    """`codebook` is any store that holds one."""
    learnt, classes = codebook.header.learnt, codebook.array("codes/classes").tolist()
    section = {"name": codebook.path.name, "classes": {}}
    section["objective"] = materials.plot(f"{codebook.path.stem} objective", "objective", learnt["codes/objective"])
    if features is None or "instances/image" not in features.shapes():
        return section
    codes, each = from_group(Codebook, learnt, "codes"), len(learnt["codes/weights"]) // len(classes)
    shown = [c for c, name in enumerate(classes) if name in features.catalog.classes][
        : max(1, _MOST_CODES // (each - 1))
    ]
    if len(shown) < len(classes):
        materials.notices.append(f"G-codes are shown for {len(shown)} of {len(classes)} classes.")

    def of_class(c: int) -> list[dict[str, Any]]:
        bags = np.flatnonzero(features.catalog.labels[:, features.catalog.classes.index(classes[c])] > 0)
        own = slice(c * each, (c + 1) * each)
        its_codes = Codebook(codes.weights[own], codes.bias[own], codes.conditioning)
        return _codes_of_class(its_codes, features, bags[:: 1 + len(bags) // (_BAGS + 1)], materials)

    found = progress(in_order(of_class, shown, materials.jobs), len(shown), "G-codes", "classes")
    return section | {"classes": {classes[c]: rows for c, rows in zip(shown, found, strict=True) if rows}}


def _codes_of_class(codes: Codebook, features: Store, bags: np.ndarray, materials: Materials) -> list[dict[str, Any]]:
    images = []
    for item in map(features.read, bags):
        instances = instances_of(item, features.recipe, windows=True)
        assert instances.boxes is not None
        if picture := materials.picture(features, item.bag.images[0]):
            responses = codes.responses(instances.features[instances.image == 0])
            images.append((picture, instances.boxes[instances.image == 0], responses[:, 1:] - responses[:, :1]))
    rows = []
    for k in range(len(codes.weights) - 1 if images else 0):
        best = sorted(images, key=lambda image: -image[2][:, k].max())[:_PATCHES]
        patches = [drawing.cut_out(picture, boxes[margins[:, k].argmax()], _SIDE) for picture, boxes, margins in best]
        picture, boxes, margins = best[0]
        fires = drawing.photo(picture, 96, boxes[margins[:, k].argmax()], (boxes, margins[:, k]))
        rows.append({"fires": fires, "patches": drawing.strip(patches, _SIDE, _PATCHES)})
    return rows

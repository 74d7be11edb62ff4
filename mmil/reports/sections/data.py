"""The data: counts by class, skipped files, and a sample of regions."""

from typing import Any

import numpy as np

from mmil.reports import drawing
from mmil.reports.sections.materials import Materials
from mmil.reports.wording import noun_of
from mmil.stores.predictions import label_names
from mmil.stores.reading import Store

_PHOTOS, _REGIONS = 10, 8


def data_section(store: Store, materials: Materials) -> dict[str, Any]:
    catalog, table = store.catalog, "regions" if "regions" in store.offsets else "instances"
    images, instances = np.diff(store.offsets["images"]), np.diff(store.offsets[table])
    members = dict(zip(catalog.classes, (catalog.labels > 0).T, strict=True))
    if catalog.negative_label:
        members[catalog.negative_label] = catalog.labelled & (catalog.labels.max(axis=1) <= 0)
    ranked = store.recipe.get("propose", {}).get("method", "grid") != "grid"
    photos, rng = [], np.random.default_rng(0)
    for index in range(0, len(images), -(-len(images) // _PHOTOS)) if f"{table}/image" in store.shapes() else ():
        bag = catalog.bags[index]
        if picture := materials.picture(store, bag.images[0]):
            boxes = store.column(f"{table}/boxes", index)[store.column(f"{table}/image", index) == 0]
            labels = label_names(catalog.labels[index] > 0, catalog) if catalog.labels[index].any() else []
            photo = drawing.photo(picture, 320, (boxes if ranked else rng.permutation(boxes))[:_REGIONS])
            photos.append(photo._replace(title=", ".join(labels), note=bag.name, tags=labels))
    return {
        "noun": noun_of(catalog),
        "bags": len(images),
        "images": int(images.sum()),
        "instances": int(instances.sum()),
        "unlabelled": int((~catalog.labelled).sum()),
        "classes": [
            (name, int(rows.sum()), int(images[rows].sum()), int(instances[rows].sum()))
            for name, rows in members.items()
        ],
        "photos": photos,
        "skipped": catalog.skipped,
    }

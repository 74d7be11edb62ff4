"""Where each part of a catalog lies in the file."""

import json
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import h5py
import numpy as np

from mmil.data.catalog import Bag, Catalog, Image, Shard, Skipped, TrueBox
from mmil.stores.contents import Arrays
from mmil.stores.layout import table_rows, text, values_of


def catalog_arrays(catalog: Catalog) -> Arrays:
    bags = catalog.bags
    images = [image for bag in bags for image in bag.images]
    captions = [(row, caption) for row, image in enumerate(images) for caption in image.captions]
    objects = [(row, thing) for row, image in enumerate(images) for thing in image.objects]
    return {
        "classes": text(catalog.classes),
        "bags/labels": catalog.labels,
        **{f"bags/{name}": text(getattr(bag, name) for bag in bags) for name in ("name", "digest", "group", "split")},
        "bags/image_offsets": np.cumsum([0, *(len(bag.images) for bag in bags)], dtype=np.int64),
        "images/path": text(image.path for image in images),
        "images/digest": text(image.digest for image in images),
        "images/size": np.array([image.size for image in images], np.int32).reshape(-1, 2),
        **_appearances(images),
        "captions/image": np.array([row for row, _ in captions], np.int64),
        "captions/text": text(caption for _, caption in captions),
        "truth/image": np.array([row for row, _ in objects], np.int64),
        "truth/label": text(thing.label for _, thing in objects),
        "truth/boxes": np.array([thing.box for _, thing in objects], np.int32).reshape(-1, 4),
        "truth/difficult": np.array([thing.difficult for _, thing in objects], np.int8),
        **{f"skipped/{name}": text(getattr(entry, name) for entry in catalog.skipped) for name in Skipped._fields},
        **({"bags/place": np.array([bag.place for bag in bags], np.int64)} if catalog.shard else {}),
    }


def _appearances(images: list[Image]) -> Arrays:
    """A row of zeros stands for an image that has none."""
    width = max((len(image.appearance) for image in images), default=0)
    rows = b"".join(image.appearance.ljust(width, b"\0") for image in images)
    return {"images/appearance": np.frombuffer(rows, np.uint8).reshape(-1, width)} if width else {}


def read_catalog(file: h5py.File) -> Catalog:
    captions, objects = defaultdict(list), defaultdict(list)
    for row, caption in table_rows(file, "captions", "image", "text"):
        captions[row].append(caption)
    for row, label, box, difficult in table_rows(file, "truth", "image", "label", "boxes", "difficult"):
        objects[row].append(TrueBox(label, tuple(box), bool(difficult)))
    images = [
        Image(path, tuple(captions.get(row, ())), tuple(objects.get(row, ())), digest, tuple(size))
        for row, (path, digest, size) in enumerate(table_rows(file, "images", "path", "digest", "size"))
    ]
    if "images/appearance" in file:
        rows = file["images/appearance"][:]
        images = [
            image._replace(appearance=row.tobytes()) if known else image
            for image, row, known in zip(images, rows, rows.any(axis=1), strict=True)
        ]
    offsets = file["bags/image_offsets"][:].tolist()
    shard = read_shard(file.attrs)
    columns = "name", "group", "split", "digest", *(["place"] if shard else [])
    bags = [
        Bag(name, tuple(images[offsets[i] : offsets[i + 1]]), *rest)
        for i, (name, *rest) in enumerate(table_rows(file, "bags", *columns))
    ]
    skipped = [Skipped(*entry) for entry in table_rows(file, "skipped", *Skipped._fields)]
    classes, labels = values_of(file["classes"]).tolist(), file["bags/labels"][:]
    return Catalog(file.attrs["root"], classes, bags, labels, file.attrs["negative_label"], skipped, shard)


def read_shard(attributes: Mapping[str, Any]) -> Shard | None:
    return Shard(**json.loads(attributes["shard"])) if "shard" in attributes else None

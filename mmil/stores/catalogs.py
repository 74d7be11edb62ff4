"""Where each part of a catalog lies in the file."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import chain, pairwise, repeat
from operator import attrgetter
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
        **{f"bags/{name}": text(map(attrgetter(name), bags)) for name in ("name", "group", "split")},
        "bags/digest": np.array([bag.digest for bag in bags], "S"),  # text of one length is ten times as quick
        "bags/image_offsets": np.cumsum([0, *map(len, map(attrgetter("images"), bags))], dtype=np.int64),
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
        **_outlines([thing for _, thing in objects]),
        **_masks_and_ids(catalog, images),
        **{f"skipped/{name}": text(getattr(entry, name) for entry in catalog.skipped) for name in Skipped._fields},
        **({"bags/place": np.array([bag.place for bag in bags], np.int64)} if catalog.shard else {}),
        **({"bags/corrected": text(bag.corrected for bag in bags)} if any(bag.corrected for bag in bags) else {}),
        **({"bags/likeness": likeness} if (likeness := np.array([bag.likeness for bag in bags], int)).any() else {}),
    }


def _appearances(images: list[Image]) -> Arrays:
    """A row of zeros stands for an image that has none."""
    width = max((len(image.appearance) for image in images), default=0)
    rows = b"".join(image.appearance.ljust(width, b"\0") for image in images)
    return {"images/appearance": np.frombuffer(rows, np.uint8).reshape(-1, width)} if width else {}


def _outlines(objects: list[TrueBox]) -> Arrays:
    polygons = [(row, points) for row, thing in enumerate(objects) for points in thing.polygons]
    runs = [(row, thing.runs) for row, thing in enumerate(objects) if thing.runs]
    return _ragged("truth/polygons", polygons, np.float64) | _ragged("truth/runs", runs, np.int64)


def _ragged(name: str, rows: Sequence[tuple[int, Sequence[float]]], kind: type) -> Arrays:
    """Lists of numbers, each with the row of the true object that owns it."""
    arrays: Arrays = {
        f"{name}/object": np.array([row for row, _ in rows], np.int64),
        f"{name}/offsets": np.cumsum([0, *(len(values) for _, values in rows)], dtype=np.int64),
        f"{name}/values": np.fromiter(chain.from_iterable(values for _, values in rows), kind),
    }
    return arrays if rows else {}


def _read_ragged(file: h5py.File, name: str) -> Iterator[tuple[int, tuple[Any, ...]]]:
    if name in file:
        rows, offsets, values = (file[name][column][:].tolist() for column in ("object", "offsets", "values"))
        yield from ((row, tuple(values[start:end])) for row, (start, end) in zip(rows, pairwise(offsets), strict=True))


def _masks_and_ids(catalog: Catalog, images: list[Image]) -> Arrays:
    """Ids are JSON, since COCO files have them as numbers or as text."""
    masks = [(row, mask) for row, image in enumerate(images) for mask in image.masks]
    ids = [(row, json.dumps(image.coco_id)) for row, image in enumerate(images) if image.coco_id is not None]
    arrays: Arrays = {}
    for table, column, rows in (("masks", "path", masks), ("image_ids", "id", ids)):
        if rows:
            arrays[f"truth/{table}/image"] = np.array([row for row, _ in rows], np.int64)
            arrays[f"truth/{table}/{column}"] = text(value for _, value in rows)
    if catalog.category_ids:
        arrays["truth/category_ids/label"] = text(catalog.category_ids)
        arrays["truth/category_ids/id"] = text(map(json.dumps, catalog.category_ids.values()))
    return arrays


def _rows_if_any(file: h5py.File, table: str, *columns: str) -> Iterable[tuple[Any, ...]]:
    return table_rows(file, table, *columns) if table in file else ()


def _read_objects(file: h5py.File) -> dict[int, list[TrueBox]]:
    """By the image's row."""
    polygons, runs, objects = defaultdict(list), dict(_read_ragged(file, "truth/runs")), defaultdict(list)
    for number, points in _read_ragged(file, "truth/polygons"):
        polygons[number].append(points)
    rows = table_rows(file, "truth", "image", "label", "boxes", "difficult")
    for number, (row, label, box, difficult) in enumerate(rows):
        outline = tuple(polygons.get(number, ())), runs.get(number, ())
        objects[row].append(TrueBox(label, tuple(box), bool(difficult), *outline))
    return objects


def read_catalog(file: h5py.File) -> Catalog:
    captions, masks, objects = defaultdict(list), defaultdict(list), _read_objects(file)
    for row, caption in table_rows(file, "captions", "image", "text"):
        captions[row].append(caption)
    for row, mask in _rows_if_any(file, "truth/masks", "image", "path"):
        masks[row].append(mask)
    ids = {row: json.loads(id) for row, id in _rows_if_any(file, "truth/image_ids", "image", "id")}
    images = [
        Image(
            path,
            tuple(captions.get(row, ())),
            tuple(objects.get(row, ())),
            digest,
            tuple(size),
            tuple(masks.get(row, ())),
            coco_id=ids.get(row),
        )
        for row, (path, digest, size) in enumerate(table_rows(file, "images", "path", "digest", "size"))
    ]
    if "images/appearance" in file:
        rows = file["images/appearance"][:]
        images = [
            image._replace(appearance=row.tobytes()) if known else image
            for image, row, known in zip(images, rows, rows.any(axis=1), strict=True)
        ]
    offsets, shard = file["bags/image_offsets"][:].tolist(), read_shard(file.attrs)
    owned = [tuple(images[start:stop]) for start, stop in pairwise(offsets)] if images else repeat(())
    names, *others = (values_of(file["bags"][name]).tolist() for name in ("name", "group", "split", "digest"))
    places = file["bags/place"][:].tolist() if shard else repeat(-1)
    corrected = values_of(file["bags/corrected"]).tolist() if "bags/corrected" in file else repeat("")
    likeness = file["bags/likeness"][:].tolist() if "bags/likeness" in file else repeat(0)
    fields = zip(names, owned, *others, places, corrected, likeness, strict=False)
    bags = [*map(partial(tuple.__new__, Bag), fields)]  # as `Bag._make` does, with no call into Python
    skipped = [Skipped(*entry) for entry in table_rows(file, "skipped", *Skipped._fields)]
    classes, labels = values_of(file["classes"]).tolist(), file["bags/labels"][:]
    categories = {label: json.loads(id) for label, id in _rows_if_any(file, "truth/category_ids", "label", "id")}
    return Catalog(file.attrs["root"], classes, bags, labels, file.attrs["negative_label"], skipped, shard, categories)


def read_shard(attributes: Mapping[str, Any]) -> Shard | None:
    """Which shard a store is, from its attributes; None if it is whole."""
    return Shard(**json.loads(attributes["shard"])) if "shard" in attributes else None

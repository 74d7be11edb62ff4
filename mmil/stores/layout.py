"""Where each part of a catalog and a header lies in the file."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import h5py
import numpy as np

from mmil import __version__
from mmil.data.catalog import Bag, Catalog, Image, Shard, Skipped, TrueBox
from mmil.stores.contents import Arrays, Header, History

FORMAT, FORMAT_VERSION = "mmil", 1

# Tables with any number of rows for each bag, and the dataset that says which rows are whose.
OFFSETS = {"instances": "bags/offsets", "images": "bags/image_offsets", "regions": "bags/region_offsets"}
_CATALOG_COLUMNS = {
    *("bags/name", "bags/labels", "bags/digest", "bags/group", "bags/split", "bags/place"),
    *("images/path", "images/digest", "images/size"),
    *OFFSETS.values(),
}
_NOT_LEARNT = {"bags", *OFFSETS, "classes", "captions", "truth", "skipped", "seen", "split"}


def text(values: Iterable[str]) -> np.ndarray:
    return np.array(list(values), dtype=h5py.string_dtype())


def storable(values: np.ndarray) -> np.ndarray:
    return values.astype(h5py.string_dtype()) if values.dtype.kind in "UO" else values


def values_of(dataset: h5py.Dataset, where: Any = ()) -> np.ndarray:
    return np.asarray((dataset.asstr() if dataset.dtype.kind == "O" else dataset)[where])


def datasets(group: h5py.Group) -> dict[str, h5py.Dataset]:
    found: dict[str, h5py.Dataset] = {}
    for member in group.values():
        found |= datasets(member) if isinstance(member, h5py.Group) else {member.name[1:]: member}
    return found


def is_column(name: str) -> bool:
    """Whether a dataset holds rows that a stage computed for each bag."""
    return name.split("/")[0] in ("bags", *OFFSETS) and name not in _CATALOG_COLUMNS


def header_arrays(header: Header) -> Arrays:
    history = header.history
    if not history.digests:
        return header.learnt
    return header.learnt | {
        "seen/digest": text(sorted(history.digests)),
        "seen/group": text(sorted(history.groups)),
        "split/name": text(name for name, _ in history.split),
        "split/digest": text(digest for _, digest in history.split),
        "split/part": text(history.split.values()),
    }


def attributes(header: Header, catalog: Catalog) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "kind": header.kind,
        "recipe": json.dumps(header.recipe),
        "written_by": f"mmil {__version__}",
        "root": catalog.root,
        "negative_label": catalog.negative_label,
        **({"shard": json.dumps(catalog.shard._asdict())} if catalog.shard else {}),
    }


def read_header(file: h5py.File) -> Header:
    learnt = {name: values_of(data) for name, data in datasets(file).items() if name.split("/")[0] not in _NOT_LEARNT}
    history = History()
    if "seen" in file:
        split = {(name, digest): part for name, digest, part in _rows(file, "split", "name", "digest", "part")}
        history = History(set(values_of(file["seen/digest"])), set(values_of(file["seen/group"])), split)
    return Header(file.attrs["kind"], json.loads(file.attrs["recipe"]), learnt, history)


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
        "captions/image": np.array([row for row, _ in captions], np.int64),
        "captions/text": text(caption for _, caption in captions),
        "truth/image": np.array([row for row, _ in objects], np.int64),
        "truth/label": text(thing.label for _, thing in objects),
        "truth/boxes": np.array([thing.box for _, thing in objects], np.int32).reshape(-1, 4),
        "truth/difficult": np.array([thing.difficult for _, thing in objects], np.int8),
        **{f"skipped/{name}": text(getattr(entry, name) for entry in catalog.skipped) for name in Skipped._fields},
        **({"bags/place": np.array([bag.place for bag in bags], np.int64)} if catalog.shard else {}),
    }


def read_catalog(file: h5py.File) -> Catalog:
    captions, objects = defaultdict(list), defaultdict(list)
    for row, caption in _rows(file, "captions", "image", "text"):
        captions[row].append(caption)
    for row, label, box, difficult in _rows(file, "truth", "image", "label", "boxes", "difficult"):
        objects[row].append(TrueBox(label, tuple(box), bool(difficult)))
    images = [
        Image(path, tuple(captions.get(row, ())), tuple(objects.get(row, ())), digest, tuple(size))
        for row, (path, digest, size) in enumerate(_rows(file, "images", "path", "digest", "size"))
    ]
    offsets = file["bags/image_offsets"][:].tolist()
    shard = read_shard(file.attrs)
    columns = "name", "group", "split", "digest", *(["place"] if shard else [])
    bags = [
        Bag(name, tuple(images[offsets[i] : offsets[i + 1]]), *rest)
        for i, (name, *rest) in enumerate(_rows(file, "bags", *columns))
    ]
    skipped = [Skipped(*entry) for entry in _rows(file, "skipped", *Skipped._fields)]
    classes, labels = values_of(file["classes"]).tolist(), file["bags/labels"][:]
    return Catalog(file.attrs["root"], classes, bags, labels, file.attrs["negative_label"], skipped, shard)


def read_shard(attributes: Mapping[str, Any]) -> Shard | None:
    return Shard(**json.loads(attributes["shard"])) if "shard" in attributes else None


def _rows(file: h5py.File, table: str, *columns: str) -> Iterable[tuple[Any, ...]]:
    return zip(*(values_of(file[table][column]).tolist() for column in columns), strict=True)

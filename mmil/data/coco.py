"""COCO JSON: objects, captions or both; and COCO Camera Traps, whose images have a location and a sequence."""

import json
import os
from collections import defaultdict
from pathlib import Path
from typing import Any

from mmil.data.bag_rows import bags_of, require_group_chosen
from mmil.data.catalog import Account, Catalog, Image, TrueBox, labels_of_objects
from mmil.data.folders import Exclusion
from mmil.data.headers import GROUP, SPLIT, named_headers
from mmil.data.locating import images_folder
from mmil.data.options import DataOptions
from mmil.data.path_tables import gather_bags
from mmil.data.tables import read_text, table_of
from mmil.errors import InputError

_OWN_FIELDS = ("id", "file_name", "width", "height", "license", "coco_url", "flickr_url", "date_captured", "path")


def read_coco(path: Path, options: DataOptions, exclusion: Exclusion) -> Catalog:
    """An image's labels are the categories of its annotations. Its own fields are read like a table's columns."""
    try:
        return _catalog(path, json.loads(read_text(path)), options, exclusion)
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError, IndexError) as error:
        raise InputError(f"{path}: not COCO JSON ({error})") from error
    except KeyError as error:
        raise InputError(f"{path}: not COCO JSON: it lacks the key or id {error}") from error


def _catalog(path: Path, content: dict[str, Any], options: DataOptions, exclusion: Exclusion) -> Catalog:
    entries, annotations = content["images"], content.get("annotations") or ()
    files = {str(entry["id"]): entry["file_name"].strip() for entry in entries}
    if not files or len({*files.values()}) < len(entries):
        raise ValueError("two images share an id or a file name" if files else "it lists no images")
    categories = {str(category["id"]): category for category in content.get("categories") or ()}
    objects: dict[str, list[TrueBox]] = {id: [] for id in files}
    captions: dict[str, list[str]] = {id: [] for id in files}
    sequences = defaultdict(list)
    for entry in entries:
        sequences[entry.get("seq_id")].append(str(entry["id"]))
    category_ids, by_sequence = {}, False
    for annotation in annotations:
        if "caption" in annotation:
            captions[str(annotation["image_id"])].append(annotation["caption"].replace("\0", "").strip())
            continue
        category = categories[str(annotation["category_id"])]
        category_ids[name := str(category["name"]).strip()] = category["id"]
        by_sequence |= "image_id" not in annotation or bool(annotation.get("sequence_level_annotation"))
        for id in [annotation["image_id"]] if "image_id" in annotation else sequences[annotation["seq_id"]]:
            objects[str(id)].append(_true_box(name, annotation))

    columns = options.get("columns")
    option = ",".join(f"{role}={name}" for role, name in named_headers(columns).items() if role != "path")
    records = [
        {"path": files[str(entry["id"])], "image": entry["id"]} | {k: entry[k] for k in entry if k not in _OWN_FIELDS}
        for entry in entries
    ]
    roles = {"image": ("image",), "split": SPLIT, "bag": ("seq_id",) * by_sequence, "group": GROUP}
    table = table_of(path, records, option, roles)
    root = images_folder(path, options.get("images")) if options.get("images") else _nearby(path, [*files.values()])
    rows = gather_bags(table, root, exclusion, account := Account("a COCO file"))
    ids = [[row.cells["image"] for row in its_rows] for its_rows in rows.values()]
    # A crowd is present though it is no one object. Camera traps have a category for empty images, so one with no
    # annotation is unlabelled there. Categories that nothing uses, such as a dummy 0, are dropped.
    nothing: list[TrueBox] | None = [] if category_ids and not {"location", "seq_id"} & {*entries[0]} else None
    present = [[t._replace(difficult=False) for id in its for t in objects[id]] or nothing for its in ids]
    classes, labels = labels_of_objects(present)
    require_group_chosen(table, rows, labels, columns)
    account.columns = {role: header for role, header in table.used.items() if role not in ("path", "image")}
    account.ignored_columns = table.others
    unused = {str(each.get("name", "")).strip(): each["id"] for each in categories.values()}  # a model may predict them
    own_ids = {str(entry["id"]): entry["id"] for entry in entries}

    def image(file: str, id: str) -> Image:
        return Image(
            file, tuple(captions[id]), tuple(t for t in objects[id] if t.box[2] > t.box[0]), coco_id=own_ids[id]
        )

    bags = [
        bag._replace(images=tuple(sorted(image(row.cells["path"], row.cells["image"]) for row in rows[bag.name])))
        for bag in bags_of(rows, labels)
    ]
    return Catalog(str(root), classes, bags, labels, category_ids=unused | category_ids, account=account)


def _true_box(label: str, annotation: dict[str, Any]) -> TrueBox:
    x, y, width, height = map(float, annotation.get("bbox") or (0, 0, 0, 0))
    box = round(x), round(y), round(x + width), round(y + height)
    if max(map(abs, box)) > 2**30:
        raise ValueError("a box lies outside any image")
    thing, outline = TrueBox(label, box, bool(int(annotation.get("iscrowd", 0)))), annotation.get("segmentation") or []
    if isinstance(outline, dict):
        counts = outline["counts"]
        return thing._replace(
            runs=tuple(map(int, (*outline["size"], *(_runs(counts) if type(counts) is str else counts))))
        )
    polygons = outline if all(isinstance(each, list) for each in outline) else [outline]
    return thing._replace(polygons=tuple(tuple(map(float, each)) for each in polygons if len(each) >= 6))


def _runs(text: str) -> list[int]:
    """COCO's compressed run lengths: signed numbers in 5-bit digits, each after the third less the last but one."""
    runs: list[int] = []
    value = shift = 0
    for code in text.encode():
        digit = code - 48
        value, shift = value | (digit & 31) << shift, shift + 5
        if not digit & 32:
            runs.append(value - ((digit & 16) << shift - 4) + (runs[-2] if len(runs) > 2 else 0))
            value = shift = 0
    return runs


def _nearby(path: Path, files: list[str]) -> Path:
    """Where exporters put the images: beside the file, or in a folder such as images/ or val2017/ nearby."""
    here, part = Path(os.path.abspath(path)).parent, path.stem.rpartition("_")[2]
    below = (".", part, f"images/{part}", "images", "data")
    folders = [base / name for base in (here, here.parent) for name in below]
    sample = [file.replace("\\", "/") for file in files[:: -(-len(files) // 20)]]
    return max(folders, key=lambda folder: sum(os.path.isfile(folder / file) for file in sample))

"""COCO JSON: objects, captions or both."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from mmil.data.catalog import Bag, Catalog, Image, TrueBox, labels_of_objects
from mmil.data.tables import read_text
from mmil.errors import InputError


def read_coco(path: Path) -> Catalog:
    try:
        return _catalog(path, json.loads(read_text(path)))
    except (ValueError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(f"{path}: not COCO JSON ({error})") from error
    except KeyError as error:
        raise InputError(f"{path}: not COCO JSON: it lacks the key or id {error}") from error


def _catalog(path: Path, content: dict[str, Any]) -> Catalog:
    files = {str(image["id"]): image["file_name"].replace("\\", "/") for image in content["images"]}
    if not files or len({*files.values()}) < len(content["images"]):
        raise ValueError("two images share an id or a file name" if files else "it lists no images")
    names = {str(category["id"]): str(category["name"]).strip() for category in content.get("categories") or ()}
    objects, captions = defaultdict(list), defaultdict(list)
    for annotation in content.get("annotations") or ():
        file = files[str(annotation["image_id"])]
        if "caption" in annotation:
            captions[file].append(annotation["caption"].replace("\0", "").strip())
        else:
            x, y, width, height = map(float, annotation.get("bbox") or (0, 0, 0, 0))
            box = round(x), round(y), round(x + width), round(y + height)
            objects[file].append(
                TrueBox(names[str(annotation["category_id"])], box, bool(int(annotation.get("iscrowd", 0))))
            )
    # A crowd is present though it is no one object, and categories that nothing uses, such as a dummy 0, are dropped.
    labelled = bool(objects)
    present = [[t._replace(difficult=False) for t in objects[file]] if labelled else None for file in files.values()]
    classes, labels = labels_of_objects(present)
    bags = [
        Bag(file, (Image(file, tuple(captions[file]), tuple(t for t in objects[file] if t.box[2] > t.box[0])),))
        for file in files.values()
    ]
    return Catalog(str(_images_folder(path, list(files.values()))), classes, bags, labels)


def _images_folder(path: Path, files: list[str]) -> Path:
    """Where exporters put the images: beside the file, or in a folder such as images/ or val2017/ nearby."""
    here, part = Path(os.path.abspath(path)).parent, path.stem.rpartition("_")[2]
    below = (".", part, f"images/{part}", "images", "data")
    folders = [base / name for base in (here, here.parent) for name in below]
    return max(folders, key=lambda folder: sum((folder / file).is_file() for file in files[:: -(-len(files) // 20)]))


class ScoredBox(NamedTuple):
    bag: int
    image: int  # within the bag
    label: str
    score: float
    box: list[int]


def coco_of(catalog: Catalog, boxes: Iterable[ScoredBox]) -> dict[str, Any]:
    boxes = list(boxes)
    images = {image.path: image.size for bag in catalog.bags for image in bag.images}
    image_ids = {path: number for number, path in enumerate(images, 1)}
    category_ids = {label: number for number, label in enumerate(sorted({each.label for each in boxes}), 1)}
    return {
        "info": {"description": "Boxes predicted by mmil"},
        "licenses": [],
        "images": [
            {"id": image_ids[path], "file_name": path, "width": w, "height": h} for path, (w, h) in images.items()
        ],
        "categories": [{"id": number, "name": label, "supercategory": ""} for label, number in category_ids.items()],
        "annotations": [
            {
                "id": number,
                "image_id": image_ids[catalog.bags[bag].images[image].path],
                "category_id": category_ids[label],
                "bbox": [x0, y0, x1 - x0, y1 - y0],
                "area": (x1 - x0) * (y1 - y0),
                "iscrowd": 0,
                "segmentation": [],
                "score": float(score),
            }
            for number, (bag, image, label, score, (x0, y0, x1, y1)) in enumerate(boxes, 1)
        ],
    }

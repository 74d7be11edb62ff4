"""PASCAL VOC folders: JPEGImages, Annotations and the lists in ImageSets/Main."""

import xml.etree.ElementTree as xml
from pathlib import Path

from mmil.data.catalog import Account, Bag, Catalog, Image, TrueBox, labels_of_objects, settle_validation
from mmil.data.folders import list_images
from mmil.data.tables import read_text
from mmil.errors import InputError

_LISTS = {"trainval": "train", "train": "train", "val": "val", "test": "test"}  # later ones win


def is_voc(root: Path) -> bool:
    return (root / "Annotations").is_dir() and (root / "JPEGImages").is_dir()


def read_voc(root: Path) -> Catalog:
    files, skipped = list_images(root / "JPEGImages", account := Account())
    paths = {file.rpartition(".")[0] or file: f"JPEGImages/{file}" for file in files}
    parts: dict[str, str] = {}
    for name, part in _LISTS.items():
        if (listing := root / f"ImageSets/Main/{name}.txt").exists():
            ids = [line.strip() for line in read_text(listing).splitlines() if line.strip()]
            if name != "test" or not paths.keys().isdisjoint(ids):  # the test images are a download of their own
                parts |= dict.fromkeys(ids, part)
    paths = dict(sorted(({id: f"JPEGImages/{id}.jpg" for id in parts} | paths).items()))
    if not paths:
        raise InputError(f"{root}: no images in JPEGImages")
    objects = [read_objects(root / f"Annotations/{id}.xml") for id in paths]
    classes, labels = labels_of_objects(objects)
    splits = settle_validation([parts.get(id, "") for id in paths], labels)
    bags = [
        Bag(path, (Image(path, objects=found or ()),), split=split)
        for path, found, split in zip(paths.values(), objects, splits, strict=True)
    ]
    return Catalog(str(root.resolve()), classes, bags, labels, skipped=skipped, account=account)


def read_objects(annotation: Path) -> tuple[TrueBox, ...] | None:
    """None if there is no such file. An object's <part>s, such as hands, are not objects."""
    if not annotation.exists():
        return None
    try:
        return tuple(_true_box(element) for element in xml.parse(annotation).getroot().findall("object"))
    except (xml.ParseError, ValueError, OverflowError) as error:
        raise InputError(f"{annotation}: not a VOC annotation ({error}); mend or delete it") from error


def _true_box(element: xml.Element) -> TrueBox:
    def text(path: str) -> str:
        if not (value := element.findtext(path, "").strip()):
            raise ValueError(f"an object has no {path}")
        return value

    x0, y0, x1, y1 = (round(float(text(f"bndbox/{name}"))) for name in ("xmin", "ymin", "xmax", "ymax"))
    difficult = element.findtext("difficult", "").strip().lower() in ("1", "true")
    return TrueBox(text("name"), (max(0, x0 - 1), max(0, y0 - 1), x1, y1), difficult)  # VOC counts from 1, inclusively

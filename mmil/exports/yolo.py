"""A data set for Ultralytics: data.yaml, a file of labels for each image, and links to the images."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

import numpy as np
import yaml
from PIL import Image

from mmil.data import splits
from mmil.errors import InputError
from mmil.exports.files import inside, new_file
from mmil.exports.findings import Findings, ImageFindings
from mmil.geometry.boxes import centres
from mmil.geometry.outlines import polygon_of
from mmil.images.pictures import Picture
from mmil.messages import count, log
from mmil.sources.selection import SplitTable, parts_of
from mmil.sources.splitting import TEST_FRACTION

_SUFFIXES = (".bmp", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")  # that Ultralytics reads with no plug-in


def write(findings: Findings, folder: Path) -> None:
    parts, stems, used, unfamiliar = _parts(findings), _stems(findings), set(), []

    def write_one(found: ImageFindings, picture: Picture) -> None:
        if not (part := parts[found.bag]):
            return
        name, source = f"{part}/{stems[found.image.path]}", findings.root / found.image.path
        if _reads_alike(source, picture):
            (link := folder / (written := f"images/{name}{source.suffix}")).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(source)
        else:
            image = Image.fromarray(picture.resized(picture.size))
            with new_file(folder, written := f"images/{name}.png") as file:
                image.save(file, "PNG", compress_level=1)
        with new_file(folder, f"labels/{name}.txt") as file:
            file.writelines(_lines(found, bool(findings.options.get("polygons"))))
        used.add(part)
        if any(findings.mark(found.image.path).values()):
            unfamiliar.append(f"{written}\n".encode())

    findings.with_pictures(write_one)
    if not used:
        raise InputError(f"{findings.store.path}: the split lists no image that can be read")
    if len(used) == 1:
        log.warning(f"{findings.store.path}: all images are in one part, so data.yaml validates on what it trains on")
    if unfamiliar:
        with new_file(folder, "unfamiliar.txt") as file:
            file.writelines(sorted(unfamiliar))
    folders = {part: f"images/{part if part in used else min(used)}" for part in ("train", "val")}
    with new_file(folder, "data.yaml") as file:  # with no `path`, the folders are found beside this file
        yaml.safe_dump(folders | {"names": dict(enumerate(findings.classes))}, file, sort_keys=False, encoding="utf-8")


def _parts(findings: Findings) -> list[str]:
    """Each bag's part: "train", "val", or blank for one that --split does not list."""
    catalog, table = findings.catalog, findings.options.get("split")
    parts = parts_of(catalog, findings.store.path, SplitTable(table) if table else None)
    if parts is None or not (table or {"train", "test"} <= {*parts}):
        found = findings.store.array("bags/predicted") if findings.of_predictions else np.ones((len(catalog.bags), 1))
        labels = np.where(found > 0, 1, -1)
        unit = splits.units(replace(catalog, labels=labels))
        order = splits.drawing_order(catalog, unit, np.random.default_rng(0))
        parts = np.where(splits.hold_out(labels, unit, TEST_FRACTION, order), "test", "train")
    if unlisted := int((parts == "").sum()):
        log.warning(f"{table or findings.store.path}: left out {count(unlisted, 'bag')} that the split does not list")
    return [part.replace("test", "val") for part in parts]


def _stems(findings: Findings) -> dict[str, str]:
    """A name with no suffix for each image, by its path.

    Ultralytics finds an image's labels by replacing its suffix and its last folder `images`, and skips hidden files.
    """
    stems, taken = {}, set()
    for path in findings.places:
        parts = inside(path).with_suffix("").parts
        stem = str(PurePosixPath(*("_" * (part == "images" or part.startswith(".")) + part for part in parts)))
        while stem.casefold() in taken:
            stem += "_"
        stems[path] = stem
        taken.add(stem.casefold())
    return stems


def _reads_alike(path: Path, picture: Picture) -> bool:
    """Whether Ultralytics would see what mmil saw. It also rewrites a JPEG that lacks its end mark, even by a link."""
    unended = picture.content.startswith(b"\xff\xd8") and not picture.content.endswith(b"\xff\xd9")
    return path.suffix.lower() in _SUFFIXES and picture.is_everyday and not unended


def _lines(found: ImageFindings, polygons: bool) -> Iterator[bytes]:
    objects = found.objects
    for c, box, mask in zip(objects.classes, objects.boxes, objects.masks, strict=True):
        points = polygon_of(mask, box) if polygons else np.array([centres(box), box[2:] - box[:2]])
        yield f"{c} {' '.join(f'{value:.6f}' for value in (points / found.image.size).ravel())}\n".encode()

"""True boxes and masks: attach them to a catalog, and draw an image's mask."""

import os
import posixpath
from collections import defaultdict
from pathlib import Path

import numpy as np

from mmil.data.box_tables import box_of, rows_by_image
from mmil.data.catalog import Account, Catalog, Image, TrueBox
from mmil.data.datasets import read_data
from mmil.data.folders import list_images
from mmil.data.headers import CORNERS, LABEL, PATH, named_headers
from mmil.data.masks import match_masks
from mmil.data.tables import Row, read_table
from mmil.data.yolo import SUFFIXES, bare_labels, read_label_file
from mmil.errors import InputError, some

_VOID = 255  # in a palette mask, as VOC's: pixels that were not labelled


def with_truth(catalog: Catalog, truth: Path | None, masks: Path | None, columns: str | None = None) -> Catalog:
    """The catalog with other true objects, other masks or both. Its labels stay as they are.

    truth: a table of image, label, x0, y0, x1, y1; a COCO file; a VOC data set; or YOLO files, with or without images.
    masks: a folder of pictures that are named like the images.
    """
    if truth:
        is_table = truth.is_file() and truth.suffix.lower() not in (".json", *SUFFIXES)
        objects = _from_table(truth, catalog, columns) if is_table else _from_data_set(truth, catalog)
        labels = {thing.label for things in objects.values() for thing in things}
        if not labels:
            raise InputError(f"{truth}: has no boxes on these images")
        if catalog.classes and labels.isdisjoint(catalog.classes):
            raise InputError(f"{truth}: its labels ({some(sorted(labels))}) are no classes ({some(catalog.classes)})")
        catalog = catalog.with_images(lambda image: image._replace(objects=tuple(objects.get(image.path, ()))))
    if masks:
        if not masks.is_dir():
            raise InputError(f"{masks}: no such folder of masks")
        found = match_masks(list_images(masks, Account())[0], catalog.paths)
        if not found:
            raise InputError(f"{masks}: no mask is named after an image, such as {some(catalog.paths, 1)}")
        folder = os.path.relpath(masks.resolve(), Path(catalog.root).resolve())
        catalog = catalog.with_images(
            lambda image: image._replace(masks=tuple(f"{folder}/{mask}" for mask in found.get(image.path, ())))
        )
    return catalog


def _from_table(path: Path, catalog: Catalog, columns: str | None) -> dict[str, list[TrueBox]]:
    """With one class, the table needs no label column."""
    label = {"tag": (*filter(None, [named_headers(columns).get("label")]), *LABEL, "tag")}
    required = {"image": ("image", *PATH), **CORNERS}
    table = read_table(path, columns, required if len(catalog.classes) == 1 else required | label, label)
    rows = [row for row in table if any(row.cells[corner] for corner in CORNERS)]
    if not rows or max(max(box_of(row)) for row in rows) <= 1:
        raise InputError(f"{path}: no coordinate is above 1; give pixels, not fractions of the image")

    def true_box(row: Row) -> TrueBox:
        x0, y0, x1, y1 = map(round, box_of(row))
        return TrueBox(row.cells["tag"] if "tag" in row.cells else catalog.classes[0], (x0, y0, x1, y1), False)

    return {image: [*map(true_box, its_rows)] for image, its_rows in rows_by_image(path, rows, catalog).items()}


def _from_data_set(path: Path, catalog: Catalog) -> dict[str, list[TrueBox]]:
    files, names = bare_labels(path)
    if files:
        return _from_label_files(path, files, names, catalog)
    other = read_data(path, {"columns": "split=none,group=none"})
    own = {os.path.normpath(Path(catalog.root, image)): image for image in catalog.paths}
    objects = {image.path: image.objects for bag in other.bags for image in bag.images}
    same_file = {name: own[file] for name in objects if (file := os.path.normpath(Path(other.root, name))) in own}
    if same_file:
        return {image: [*objects[name]] for name, image in same_file.items()}
    known, found = {*catalog.paths}, defaultdict[str, list[TrueBox]](list)
    rows = [Row(str(path), {"image": name if name in known else Path(name).name, "own": name}) for name in objects]
    for image, its_rows in rows_by_image(path, rows, catalog).items():
        if len(its_rows) > 1:
            raise InputError(f"{path}: {some([row.cells['own'] for row in its_rows])} could each be {image}")
        found[image] += objects[its_rows[0].cells["own"]]
    return found


def _from_label_files(
    path: Path, files: list[Path], names: dict[str, str] | None, catalog: Catalog
) -> dict[str, list[TrueBox]]:
    """A YOLO file belongs to the image whose path its own ends in, or else to the one of its name."""
    known = {posixpath.splitext(image)[0]: image for image in catalog.paths}

    def image_of(file: Path) -> str:
        parts = file.with_suffix("").parts
        return next((known[end] for i in range(len(parts)) if (end := "/".join(parts[i:])) in known), file.stem)

    found = {}
    for image, rows in rows_by_image(
        path, [Row(str(file), {"image": image_of(file)}) for file in files], catalog
    ).items():
        if len(rows) > 1:
            raise InputError(f"{path}: {some([row.where for row in rows])} could each be of {image}")
        try:
            found[image] = list(read_label_file(Path(rows[0].where), Path(catalog.root, image), names) or ())
        except OSError as error:
            raise InputError(
                f"{rows[0].where}: its fractions need the size of {image}, which cannot be read"
            ) from error
    return found


def true_mask(root: str, image: Image, label: str | None = None) -> np.ndarray | None:
    """(height, width) bool: the pixels of an image's true objects, or None if it has no mask file and no outline.

    Outlines are those of the class `label`, or of all. Mask files have no class. `image.size` must be known.
    """
    import PIL.Image
    from skimage.draw import polygon

    outlined = [thing for thing in image.objects if thing.polygons or thing.runs]
    if not outlined and not image.masks:
        return None
    mask = np.zeros(image.size[::-1], bool)
    layers = [] if outlined else [_marked(Path(root, file)) for file in image.masks]
    for thing in outlined:
        if label in (None, thing.label):
            for points in map(np.array, thing.polygons):  # a pixel is inside if its centre is
                mask[polygon(points[1::2] - 0.5, points[:-1:2] - 0.5, mask.shape)] = True
            if thing.runs:
                height, width, *runs = thing.runs
                if min(runs, default=-1) < 0 or sum(runs) != height * width:
                    raise InputError(f"{image.path}: the run lengths of its true mask do not add up to its size")
                layers.append(np.repeat(np.arange(len(runs)) % 2 > 0, runs).reshape(width, height).T)
    for layer in layers:
        mask |= np.asarray(PIL.Image.fromarray(layer).resize(image.size, PIL.Image.Resampling.NEAREST))
    return mask


def _marked(path: Path) -> np.ndarray:
    """The pixels of a mask file that are not 0 or transparent; in a JPEG, those above half its brightest."""
    import PIL.Image
    import PIL.ImageOps

    try:
        with PIL.Image.open(path) as opened:
            lossy, mode = opened.format == "JPEG", opened.mode
            pixels = np.atleast_3d(np.asarray(PIL.ImageOps.exif_transpose(opened)))
    except (OSError, ValueError, SyntaxError, PIL.Image.DecompressionBombError) as error:
        raise InputError(f"{path}: a true mask that cannot be read; mend or delete it") from error
    if mode in ("RGBA", "LA"):
        if not pixels[..., -1].all():
            return np.asarray(pixels[..., -1] > 0)
        pixels = pixels[..., :-1]
    values = pixels.max(axis=2)
    if mode == "P" and ((values > 0) & (values < _VOID)).any():
        values = np.where(values == _VOID, 0, values)
    return np.asarray(values > (max(values.max() // 2, 16) if lossy else 0))

"""Recognise which form of DATA a path is, and read it."""

from pathlib import Path

from mmil.data.catalog import Bag, Catalog, Image, label_matrix
from mmil.data.coco import read_coco
from mmil.data.folders import read_folder
from mmil.data.options import DataOptions
from mmil.data.path_tables import read_path_table
from mmil.data.voc import is_voc, read_voc
from mmil.errors import InputError

_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif", ".heic", ".heif")


def read_data(path: Path, options: DataOptions | None = None) -> Catalog:
    if path.is_dir():
        return read_voc(path) if is_voc(path) else read_folder(path)
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    if path.suffix.lower() in _IMAGE_SUFFIXES:
        classes, labels = label_matrix([()])
        return Catalog(str(path.absolute().parent), classes, [Bag(path.name, (Image(path.name),))], labels)
    return read_coco(path) if path.suffix.lower() == ".json" else read_path_table(path, (options or {}).get("columns"))

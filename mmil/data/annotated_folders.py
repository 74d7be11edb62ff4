"""Folders that hold their own tables or COCO files, one for all the images or one for each part of the split."""

import os
import re
from collections.abc import Callable
from pathlib import Path

import numpy as np

from mmil.data.catalog import Account, Catalog, settle_validation
from mmil.data.class_folders import part_folders, split_in
from mmil.data.folders import list_images
from mmil.errors import InputError, some

_METADATA = ("metadata.csv", "metadata.jsonl", "_classes.csv", "_annotations.csv")
_COCO = ("*.coco.json", "annotations/instances_*.json")


def _files(root: Path, patterns: tuple[str, ...]) -> list[Path]:
    folders = part_folders(root) if root.is_dir() else []
    return [file for folder in folders for pattern in patterns for file in sorted(folder.glob(pattern))]


def metadata_files(root: Path) -> list[Path]:
    """Hugging Face's and Roboflow's tables, known by their names and their column of file names."""

    def names_files(table: Path) -> bool:
        with table.open("rb") as file:
            return bool(re.search(rb"(^|\W)file_?name\W", file.readline()))

    return [*filter(names_files, _files(root, _METADATA))]


def coco_files(root: Path) -> list[Path]:
    """Roboflow's COCO files, or those of COCO itself."""
    return _files(root, _COCO)


def read_annotated_folder(root: Path, files: list[Path], read: Callable[[Path], Catalog]) -> Catalog:
    """One catalog of all `files`. A file's part of the split is told by its folder or its name."""
    root, catalogs = Path(os.path.abspath(root)), [read(file) for file in files]
    classes = sorted({name for catalog in catalogs for name in catalog.classes})
    bags, parts, blocks = [], [], []
    for file, catalog in zip(files, catalogs, strict=True):
        prefix = f"{os.path.relpath(catalog.root, root)}/".removeprefix("./")
        for bag in catalog.bags:
            images = [
                image._replace(path=prefix + image.path, masks=tuple(prefix + mask for mask in image.masks))
                for image in bag.images
            ]
            bags.append(bag._replace(name=prefix + bag.name, images=tuple(images)))
            names = [*os.path.relpath(file, root).split("/"), *images[0].path.split("/")[:-1][:1]]
            parts.append(bag.split or next((part for name in names if (part := split_in(name)[0])), ""))
        blocks.append(np.repeat(-catalog.labelled[:, None].astype(np.int8), len(classes), axis=1))
        blocks[-1][:, [classes.index(name) for name in catalog.classes]] = catalog.labels
    if len({bag.name for bag in bags}) < len(bags):
        raise InputError(f"{root}: {some(files)} list the same images; give one of them")
    labels, first = np.concatenate(blocks), catalogs[0].account
    bags = [bag._replace(split=split) for bag, split in zip(bags, settle_validation(parts, labels), strict=True)]
    tables = [os.path.relpath(file, root) for file in files]
    account = Account(
        f"a folder with {' and '.join(sorted({file.name for file in files}))}", first.columns, first.ignored_columns
    )
    account.missing = [name for catalog in catalogs for name in catalog.account.missing]
    ids = {name: id for catalog in catalogs for name, id in catalog.category_ids.items()}
    whole = Catalog(str(root), classes, bags, labels, category_ids=ids, account=account)
    _account_for_the_rest(whole, tables, catalogs)
    return whole


def _account_for_the_rest(whole: Catalog, tables: list[str], catalogs: list[Catalog]) -> None:
    account, root = whole.account, Path(whole.root)
    paths, whole.skipped = list_images(root, account)
    account.passed_over["not images"] = [
        name for name in account.passed_over.get("not images", ()) if name not in tables
    ]
    known = {path for bag in whole.bags for image in bag.images for path in (image.path, *image.masks)}
    causes = {
        os.path.relpath(Path(catalog.root, name), root): cause
        for catalog in catalogs
        for cause, names in catalog.account.passed_over.items()
        for name in names
    }
    for path in paths:
        if path not in known:
            account.pass_over(path, causes.get(path, f"not listed in {Path(tables[0]).name}"))

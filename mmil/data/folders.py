"""Folders of images: class folders, perhaps below train/, val/ and test/, or a flat unlabelled folder."""

import os
from collections.abc import Iterator
from pathlib import Path

from mmil.data.catalog import SPLIT_NAMES, Bag, Catalog, Image, Skipped, label_matrix, settle_validation
from mmil.errors import InputError

# Any other file is tried as an image, so that one in an unknown format is listed, not lost.
_NOT_IMAGES = {
    *(".txt", ".md", ".rst", ".readme", ".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".xml", ".xmp", ".aae", ".yaml"),
    *(".yml", ".html", ".pdf", ".db", ".ini", ".lnk", ".url", ".log", ".h5", ".npy", ".npz", ".mat", ".parquet"),
    *(".py", ".sh", ".ipynb", ".zip", ".gz", ".tar"),
}
_CLUTTER = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "icon\r", "license", "readme"}


def walk(folder: Path, above: frozenset[str] = frozenset()) -> Iterator[tuple[str, ...]]:
    """The path parts of every visible file, in order. Links are followed, but not around a loop."""
    here = os.path.realpath(folder)
    if here in above:
        return
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if entry.name.startswith(".") or entry.name.lower() in _CLUTTER:
            continue
        if os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir():
            yield from ((entry.name, *parts) for parts in walk(Path(entry.path), above | {here}))
        else:
            yield (entry.name,)


def may_be_image(name: str) -> bool:
    return os.path.splitext(name)[1].lower() not in _NOT_IMAGES


def read_folder(root: Path) -> Catalog:
    files, skipped = [], []
    for parts in walk(root):
        if may_be_image(parts[-1]):
            path = "/".join(parts)
            printable = os.fsencode(path).decode(errors="backslashreplace")
            if printable == path:
                files.append(parts)
            else:
                skipped.append(Skipped(printable, "its name is not UTF-8", printable))
    if not files:
        raise InputError(f"{root}: no images in this folder; give one that holds a folder of images for each class")
    tops = {parts[0].lower() for parts in files if len(parts) > 1}
    by_split = tops <= SPLIT_NAMES.keys() and any(SPLIT_NAMES[top] == "train" for top in tops)
    by_split &= any(len(parts) > 2 for parts in files) or len(tops) > 1
    classes, labels = label_matrix([parts[int(by_split) : -1][:1] for parts in files])
    splits = [SPLIT_NAMES[parts[0].lower()] if by_split and len(parts) > 1 else "" for parts in files]
    bags = [
        Bag(path, (Image(path),), split=split)
        for path, split in zip(map("/".join, files), settle_validation(splits, labels), strict=True)
    ]
    return Catalog(str(root.resolve()), classes, bags, labels, skipped=skipped)

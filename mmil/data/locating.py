"""Find the images that a table names, though its paths be another machine's, or lack their suffix."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import takewhile
from operator import eq
from pathlib import Path

from mmil.data.catalog import Account
from mmil.data.class_folders import split_in
from mmil.data.folders import IMAGE_SUFFIXES, list_images
from mmil.data.masks import find_masks
from mmil.data.tables import plain_name
from mmil.errors import InputError, some

_UNTIDY = re.compile(r"\\|//|\./|/\.?$|^$")


def images_folder(table: Path, images: Path | None) -> Path:
    """The root of a table's paths: the folder of --images, or else its own."""
    if images and not images.is_dir():
        raise InputError(f"--images {images}: no such folder")
    return Path(os.path.abspath(images or table.parent))


def locate(table: Path, root: Path, cells: Iterable[str], account: Account) -> dict[str, str]:
    """Each cell's path below `root`. One that names no file stays as it is, to be listed when it is read."""
    prefix = f"{root}/"
    paths = {cell: _tidy(cell).removeprefix(prefix) for cell in dict.fromkeys(cells)}
    distinct = dict.fromkeys(paths.values())
    missing = [path for path in distinct if not os.path.isfile(path if path.startswith("/") else prefix + path)]
    if not missing:
        return paths
    # Where most paths are right, the others' files are gone: a namesake in another folder is another image.
    stale = 2 * len(missing) > len(distinct)
    present = distinct.keys() - {*missing}
    by_name = defaultdict(list)
    for file in find_masks(root, list_images(root, Account())[0], Account())[0]:
        if file not in present:
            name = _parts(file)[-1]
            for alias in {name, os.path.splitext(name)[0]}:
                by_name[alias].append(file)
    found = {path: match for path in missing if (match := _best(table, path, by_name, stale))}
    claims = Counter((file, shared) for file, shared in found.values())
    most = dict(sorted(claims))
    moved = {path: file for path, (file, shared) in found.items() if shared == most[file]}
    for path, file in moved.items():
        if claims[file, most[file]] > 1 and most[file] < len(_parts(path)):
            raise InputError(f"{table}: {path} and another path could both be {file}; give --images, or mend the paths")
    account.missing = [path for path in missing if path not in moved]
    return {cell: moved.get(path, path) for cell, path in paths.items()}


def _tidy(cell: str) -> str:
    return Path(cell.replace("\\", "/")).as_posix() if _UNTIDY.search(cell) else cell  # a Path takes long to make


def _parts(path: str) -> list[str]:
    return plain_name(path).casefold().split("/")


def _best(table: Path, path: str, by_name: dict[str, list[str]], stale: bool) -> tuple[str, int] | None:
    """The file whose path ends most like `path`, and in how many parts."""
    *folders, name = _parts(path)
    stem = os.path.splitext(name)[0] if stale and name.endswith(IMAGE_SUFFIXES) else name
    ranked = defaultdict(list)
    for file in by_name.get(name) or by_name.get(stem, []):
        its_folders = _parts(file)[:-1]
        if stale or its_folders == folders:
            shared = 1 + sum(takewhile(bool, map(eq, folders[::-1], its_folders[::-1], strict=False)))
            part = split_in(table.stem)[0]  # train.csv speaks of train_images/
            ranked[shared, bool(part) and any(split_in(folder)[0] == part for folder in its_folders)].append(file)
    if not ranked:
        return None
    if len(files := ranked[best := max(ranked)]) > 1:
        raise InputError(f"{table}: {path} could be {some(files)}; name the folder with --images")
    return files[0], best[0]

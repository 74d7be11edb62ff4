"""One file that lies in two class folders: several labels where that is the custom, a conflict where it is a slip."""

import os
from collections import defaultdict
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmil.compute.digests import digest_of
from mmil.data.catalog import Catalog, Skipped
from mmil.errors import UnreadableError

_LEAST_CUSTOM, _LEAST_SHARE = 3, 0.05  # of the images of the classes concerned
_PIECE = 1024


def settle_copies(catalog: Catalog) -> Catalog:
    """For bags of one image and one label each."""
    if len(catalog.classes) < 2:
        return catalog
    names, label = catalog.names, catalog.labels.argmax(axis=1)
    sets = [np.flatnonzero(catalog.labelled).tolist()]
    for key in (_size, _middle, _digest):  # each dearer, and asked of fewer files
        sets = [
            same
            for indices in sets
            for same in _alike(indices, key, lambda i: f"{catalog.root}/{names[i]}")
            if len(same) > 1 and len({label[i] for i in same}) > 1
        ]
    if not sets:
        return catalog
    concerned = np.isin(label, [label[i] for same in sets for i in same]).sum() - sum(len(same) - 1 for same in sets)
    if len(sets) >= max(_LEAST_CUSTOM, _LEAST_SHARE * concerned):
        labels = catalog.labels.copy()
        for same in sets:
            labels[same] = labels[same].max(axis=0)
        catalog.account.layout += f", where {len(sets):,} images lie in several and have each one's label"
        return replace(catalog, labels=labels)
    other = {i: next(j for j in same if label[j] != label[i]) for same in sets for i in same}
    conflicts = [
        Skipped(names[i], f"a conflict of labels: the same file as {names[j]}", names[i]) for i, j in other.items()
    ]
    kept = catalog.take([i for i in range(len(names)) if i not in other])
    return replace(kept, skipped=sorted(catalog.skipped + conflicts))


def _alike(indices: list[int], key: Callable[[str], Hashable], path: Callable[[int], str]) -> list[list[int]]:
    found = defaultdict(list)
    for index in indices:
        with suppress(OSError, UnreadableError):  # reading it as an image will say what is wrong
            if value := key(path(index)):
                found[value].append(index)
    return [*found.values()]


def _size(path: str) -> int:
    return os.stat(path).st_size


def _middle(path: str) -> int:
    with open(path, "rb", buffering=0) as file:
        return hash(os.pread(file.fileno(), _PIECE, os.fstat(file.fileno()).st_size // 2))


def _digest(path: str) -> str:
    from mmil.images.pictures import Picture, read_file

    Picture(content := read_file(Path(path)))
    return digest_of(content)

"""Files of vectors as a source of bags."""

import math
import os
from collections import Counter
from collections.abc import Callable, Collection
from pathlib import Path

import numpy as np

from mmil.compute.likeness import likenesses
from mmil.data.catalog import Account, Bag, Catalog, Skipped
from mmil.data.folders import Exclusion, printable, walk
from mmil.data.slide_tables import SUFFIX
from mmil.data.vector_bags import Content, FeatureColumns, VectorFile, csv_file, numpy_file, torch_file
from mmil.errors import InputError, UnreadableError, some
from mmil.messages import count, log
from mmil.stores.blocks import Block
from mmil.stores.contents import Arrays, Header, Item, digest_of_arrays, digests_of_rows, stacked
from mmil.stores.slides import slide_file

# The first of these that finds a bag reads the folder: CLAM's pt_files repeat its h5_files, and a CSV may be anything.
_READERS: tuple[dict[str, Callable[[Path], VectorFile | None]], ...] = (
    {".h5": slide_file, ".hdf5": slide_file, ".npy": numpy_file, ".npz": numpy_file},
    {".pt": torch_file, ".pth": torch_file},
    {".csv": csv_file},
)


def vector_files(
    folder: Path, tables: Collection[Path], exclusion: Exclusion, account: Account
) -> tuple[dict[str, VectorFile], list[Skipped], list[str]]:
    """The files that hold a bag, those that cannot be read, and the names of those left out by `exclusion`.

    A bag's name is its path below the folder that holds them all, without the suffix.
    """
    own = {table.resolve() for table in tables}
    listed = {folder.joinpath(*parts): printable("/".join(parts)) for parts in walk(folder, account.pass_over)}
    left_out = {path for path, name in listed.items() if exclusion.leaves_out(name, account)}
    paths = [path for path in listed if path not in left_out and path.resolve() not in own]
    found, unreadable = _inspect(paths)
    if not found:
        first = "".join(f" ({path.name}: {cause})" for path, cause in list(unreadable.items())[:1])
        raise InputError(f"{folder}: no .h5, .npy, .npz, .pt or .csv file of a bag's features{first}")
    if len(encoders := sorted({path.parent for path in found if path.parent.name.startswith("features_")})) > 1:
        raise InputError(f"{folder}: holds several sets of features; give one of {some(encoders)}")
    for path in paths:
        if path not in found and path not in unreadable:
            account.pass_over(listed[path], "not of the kind that holds the bags")
    top = os.path.commonpath([path.parent for path in found])

    def name(path: Path) -> str:
        return printable(SUFFIX.sub("", os.path.relpath(path, top), count=1))

    if twice := [each for each, times in Counter(map(name, (*found, *unreadable))).items() if times > 1]:
        raise InputError(f"{folder}: has two files for {some(twice)}; keep one of each")
    skipped = [Skipped(name(path), cause, name(path)) for path, cause in unreadable.items()]
    return {name(path): file for path, file in found.items()}, skipped, [*map(name, left_out)]


def _inspect(paths: list[Path]) -> tuple[dict[Path, VectorFile], dict[Path, str]]:
    found, unreadable = {}, {}
    for readers in _READERS:
        for path in paths:
            try:
                if (reader := readers.get(path.suffix.lower())) and (file := reader(path)):
                    found[path] = file
            except UnreadableError as error:
                unreadable[path] = str(error)
        if found:
            break
    return found, unreadable


class Vectors:
    """A catalog's bags, each with the rows of its `files`, by name."""

    waiting = 0

    def __init__(self, path: Path, catalog: Catalog, files: list[dict[str, VectorFile]]) -> None:
        self.path, self.catalog, self._files = path, catalog, files
        usable = {name: file for each in files for name, file in each.items() if not _unusable(file)}
        self._all_usable = len(usable) == sum(map(len, files))
        dimension = self._one_of("dimension", {name: file.shape[1] for name, file in usable.items()})
        encoder = self._one_of("encoder", {name: file.encoder for name, file in usable.items() if file.encoder})
        self._one_of("columns", {name: file.columns.names for name, file in usable.items() if file.columns.names})
        self._columns = max(
            (file.columns for file in usable.values()), key=lambda each: each.names, default=FeatureColumns()
        )
        settings = {
            "dimension": dimension,
            "encoder": encoder,
            "columns": self._columns._asdict() | {"as_before": True},
        }
        if True in (units := {file.in_micrometres for file in usable.values() if file.has_boxes}):
            settings["coords"] = {"unit": "micrometres" if len(units) == 1 else "mixed", "as_before": True}
        self.header = Header("features", {"import": settings})
        self._dtype = np.float16 if all(file.dtype == np.float16 for file in usable.values()) else np.float32
        # Tiles of several slides lie in no one plane.
        self._boxes = any(file.has_boxes for file in usable.values()) and max(map(len, files)) == 1
        if self._boxes and (without := [name for name, file in usable.items() if not file.has_boxes]):
            log.warning(f"{path}: no coords for {some(without, 20)}, whose boxes are all 0")

    def _one_of(self, what: str, values: dict[str, object]) -> object:
        usual = Counter(values.values()).most_common(1)[0][0] if values else None
        if odd := [f"{name} has {value}" for name, value in values.items() if value != usual]:
            raise InputError(f"{self.path}: most bags have the {what} {usual}, but {some(odd)}; take those out")
        return usual

    def identify(self, index: int) -> Bag:
        return self.read(index).bag

    def bag_bytes(self) -> np.ndarray | None:
        if self._boxes or max(map(len, self._files)) > 1:
            return None
        return 4 * np.array([math.prod(file.shape) for each in self._files for file in each.values()])

    def block(self, indices: np.ndarray) -> Block | None:
        """None if any of them is to be skipped, which `read` then explains."""
        files = [file for index in indices.tolist() for file in self._files[index].values()]
        if not self._all_usable and any(map(_unusable, files)):
            return None
        try:
            each = [self._content(file)[0] for file in files]
        except UnreadableError, OSError:
            return None
        with np.errstate(over="ignore"):
            features, sizes = np.concatenate(each, dtype=self._dtype, casting="unsafe"), np.array([*map(len, each)])
        if not np.isfinite(features).all():
            return None
        digests = digests_of_rows("instances/features", features, sizes)
        listed = map(self.catalog.bags.__getitem__, indices.tolist())
        known = zip(listed, digests, likenesses(features, sizes), strict=True)
        bags = [Bag(bag.name, (), bag.group, bag.split, digest, likeness=likeness) for bag, digest, likeness in known]
        return Block(bags, {"instances/features": features}, {"instances": sizes})

    def read(self, index: int) -> Item:
        bag, parts, skipped = self.catalog.bags[index], [], []
        for name, file in self._files[index].items():
            try:
                parts.append(self._rows(file))
            except (UnreadableError, OSError) as error:
                skipped.append(Skipped(name, str(error), bag.name))
        rows = stacked(parts)
        return Item(identified(bag, rows) if rows else bag, rows, tuple(skipped))

    def _content(self, file: VectorFile) -> Content:
        """With its columns in the store's order."""
        features, boxes = file.read()
        if file.columns.order != self._columns.order and file.columns.names == self._columns.names:
            features = features.take(file.columns.places_for(self._columns.order, features.shape[1]), axis=1)
        return features, boxes

    def _rows(self, file: VectorFile) -> Arrays:
        if cause := _unusable(file):
            raise UnreadableError(cause)
        features, boxes = self._content(file)
        with np.errstate(over="ignore"):
            rows: Arrays = {"instances/features": np.array(features, self._dtype, order="C")}
        if bad := int((~np.isfinite(rows["instances/features"]).all(axis=1)).sum()):
            raise UnreadableError(f"NaN or infinite values in {count(bad, 'instance')}")
        if self._boxes:
            if boxes is not None and len(boxes) != len(features):
                raise UnreadableError(f"{len(boxes)} coords for {len(features)} instances")
            rows["instances/boxes"] = np.zeros((len(features), 4), np.int32) if boxes is None else boxes
        return rows


def identified(bag: Bag, rows: Arrays) -> Bag:
    """An imported bag with the digest and likeness of its rows."""
    features = rows["instances/features"]
    return bag._replace(digest=digest_of_arrays(rows), likeness=likenesses(features, np.array([len(features)]))[0])


def _unusable(file: VectorFile) -> str:
    if 0 in file.shape:
        return "the bag is empty"
    if len(file.shape) != 2 or file.dtype.kind not in "fiub":
        return f"an array of {file.dtype} with shape {file.shape}, not numbers in rows"
    return ""

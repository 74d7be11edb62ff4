"""`mmil import`"""

import os
import re
from collections import Counter, defaultdict
from pathlib import Path
from typing import Annotated

import numpy as np

from mmil.data.catalog import Bag, Catalog, Skipped, label_matrix, settle_validation
from mmil.data.classic import read_classic
from mmil.data.folders import walk
from mmil.data.labels import label_sets
from mmil.data.path_tables import OPTIONAL, agreed, split_of
from mmil.data.tables import Row, plain_name, read_table
from mmil.data.vector_bags import VectorFile, in_memory, numpy_file
from mmil.engine.per_bag import write_store
from mmil.errors import InputError, UnreadableError, some
from mmil.messages import count, log
from mmil.options import Columns, Help, Jobs, NegativeLabel, Out, stage
from mmil.stores.contents import Header, Item, digest_of_arrays
from mmil.stores.slides import slide_file

_NAME = ("slide_id", "filename", "wsi", "slide", "name", "bag", "bag_id", "file", "path", "id")
_GROUP = ("group", "case_id", "patient", "patient_id")
_SUFFIX = re.compile(r"\.(h5|hdf5|npy|npz|pt|svs|tiff?|ndpi|mrxs|scn|czi|vsi|bif)$", re.IGNORECASE)


@stage
def import_(
    source: Annotated[Path, Help("A folder of .h5, .npy or .npz files, one a bag; or a .csv, .arff, .data or .mat.")],
    out: Out,
    *,
    labels: Annotated[Path | None, Help("Table of each bag's name and label, and perhaps its group and split.")] = None,
    slides: Annotated[Path | None, Help("STAMP's table of PATIENT and FILENAME; --labels is then by patient.")] = None,
    columns: Columns = None,
    negative_label: NegativeLabel = None,
    jobs: Jobs = None,
) -> Path:
    """Bring in bags that are vectors already, such as slides' tiles or molecules' shapes.

    Example: mmil import h5_files --labels slides.csv -o features.h5
    """
    if slides and not labels:
        raise InputError("--slides needs --labels, the table of patients")
    if not source.exists():
        raise InputError(f"{source}: no such file or folder")
    skipped: list[Skipped] = []
    if source.is_dir():
        files = _files(source, skipped)
        in_folders = all("/" in name for name in files)
        rows = {name: [Row(name, {"label": name.partition("/")[0] if in_folders else ""})] for name in files}
    else:
        listed = read_classic(source, columns)
        files = {name: in_memory(bag.features) for name, bag in listed.items()}
        rows = {name: bag.rows for name, bag in listed.items()}
        for name in rows:
            agreed(name, rows[name], "label")
    if labels:
        rows = _matched(labels, _label_rows(labels, slides, columns), list(files), skipped)
    catalog = _catalog(source, rows, skipped).with_negative_label(negative_label, labels or source)
    if catalog.classes and not catalog.labelled.all():
        log.warning(f"{labels or source}: no label for {some(np.array(catalog.names)[~catalog.labelled].tolist(), 20)}")
    return write_store(_Imported(source, catalog, list(files.values())), out, [labels, slides], jobs)


def _files(folder: Path, skipped: list[Skipped]) -> dict[str, VectorFile]:
    """By name: the path below the folder that holds them all, without the suffix."""
    found, unreadable = {}, {}
    for path in (folder.joinpath(*parts) for parts in walk(folder)):
        if reader := {".h5": slide_file, ".hdf5": slide_file, ".npy": numpy_file, ".npz": numpy_file}.get(
            path.suffix.lower()
        ):
            try:
                if file := reader(path):
                    found[path] = file
            except UnreadableError as error:
                unreadable[path] = str(error)
    if not found:
        first = "".join(f" ({path.name}: {cause})" for path, cause in list(unreadable.items())[:1])
        raise InputError(f"{folder}: no .h5, .npy or .npz file of a bag's features{first}")
    if len(encoders := sorted({path.parent for path in found if path.parent.name.startswith("features_")})) > 1:
        raise InputError(f"{folder}: holds several sets of features; give one of {some(encoders)}")
    top = os.path.commonpath([path.parent for path in found])
    names = {path: _SUFFIX.sub("", os.path.relpath(path, top), count=1) for path in (*found, *unreadable)}
    if twice := [name for name, times in Counter(names.values()).items() if times > 1]:
        raise InputError(f"{folder}: has two files for {some(twice)}; keep one of each")
    skipped += [Skipped(names[path], cause, names[path]) for path, cause in unreadable.items()]
    return {names[path]: file for path, file in found.items()}


def _label_rows(labels: Path, slides: Path | None, columns: str | None) -> list[Row]:
    label, split = {"label": OPTIONAL["label"]}, {"split": OPTIONAL["split"]}
    if slides is None:
        return read_table(labels, columns, {"name": _NAME, **label}, {"group": _GROUP, **split})
    patients = defaultdict(list)
    for row in read_table(labels, columns, {"group": _GROUP, **label}, split):
        patients[row.cells["group"]].append(row.cells)
    rows = read_table(slides, columns, {"name": _NAME, "group": _GROUP})
    if without := sorted(patients.keys() - {row.cells["group"] for row in rows}):
        log.warning(f"{labels}: no slide for {some(without, 20)}")
    return [Row(row.where, row.cells | cells) for row in rows for cells in patients.get(row.cells["group"], [{}])]


def _matched(table: Path, rows: list[Row], names: list[str], skipped: list[Skipped]) -> dict[str, list[Row]]:
    """Each bag's rows. A row may give a bag's file name alone, where that is unique, and with any slide suffix."""
    known = defaultdict(list)
    for name in (*names, *(entry.name for entry in skipped)):
        for alias in {name, name.rpartition("/")[2], _SUFFIX.sub("", name)}:
            known[plain_name(alias)].append(name)
    found: dict[str, list[Row]] = {name: [] for name in names}
    absent = []
    for row in rows:
        cell = plain_name(row.cells["name"])
        spellings = (cell, _SUFFIX.sub("", cell), _SUFFIX.sub("", cell).rpartition("/")[2])
        matches = next((known[spelling] for spelling in spellings if spelling in known), [])
        if len(matches) > 1 and cell not in matches:
            raise InputError(f"{row.where}: {cell} could be {some(matches)}; give the whole path")
        if matches:
            found.get(cell if cell in matches else matches[0], []).append(row)
        else:
            absent.append(cell)
    if not any(found.values()):
        raise InputError(f"{table}: names none of the bags, which are like {names[0]}, not {rows[0].cells['name']}")
    skipped += [Skipped(name, f"in {table.name}, but has no file", name) for name in dict.fromkeys(absent)]
    return found


def _catalog(source: Path, rows: dict[str, list[Row]], skipped: list[Skipped]) -> Catalog:
    classes, labels = label_matrix(label_sets(rows.values()))
    splits = settle_validation([split_of(name, its_rows) for name, its_rows in rows.items()], labels)
    bags = [Bag(name, (), agreed(name, rows[name], "group"), split) for name, split in zip(rows, splits, strict=True)]
    return Catalog(str(source.resolve()), classes, bags, labels, skipped=skipped)


class _Imported:
    waiting = 0

    def __init__(self, path: Path, catalog: Catalog, files: list[VectorFile]) -> None:
        self.path, self.catalog, self._files = path, catalog, files
        usable = {name: file for name, file in zip(catalog.names, files, strict=True) if not _unusable(file)}
        dimension = self._one_of("dimension", {name: file.shape[1] for name, file in usable.items()})
        encoder = self._one_of("encoder", {name: file.encoder for name, file in usable.items() if file.encoder})
        self.header = Header("features", {"import": {"dimension": dimension, "encoder": encoder}})
        self._boxes = all(file.has_boxes for file in usable.values())
        self._dtype = np.float16 if all(file.dtype == np.float16 for file in usable.values()) else np.float32

    def _one_of(self, what: str, values: dict[str, object]) -> object:
        usual = Counter(values.values()).most_common(1)[0][0] if values else None
        if odd := [f"{name} has {value}" for name, value in values.items() if value != usual]:
            raise InputError(f"{self.path}: most bags have the {what} {usual}, but {some(odd)}; take those out")
        return usual

    def identify(self, index: int) -> Bag:
        return self.read(index).bag

    def read(self, index: int) -> Item:
        bag, file = self.catalog.bags[index], self._files[index]
        try:
            if cause := _unusable(file):
                raise UnreadableError(cause)
            features, boxes = file.read()
            with np.errstate(over="ignore"):
                rows = {"instances/features": np.array(features, self._dtype, order="C")}
            if bad := (~np.isfinite(rows["instances/features"]).all(axis=1)).sum():
                raise UnreadableError(f"NaN or infinite values in {count(bad, 'instance')}")
            if self._boxes and boxes is not None:
                if len(boxes) != len(features):
                    raise UnreadableError(f"{len(boxes)} coords for {len(features)} instances")
                rows["instances/boxes"] = boxes
        except (UnreadableError, OSError) as error:
            return Item(bag, {}, (Skipped(bag.name, str(error), bag.name),))
        return Item(bag._replace(digest=digest_of_arrays(rows)), rows)


def _unusable(file: VectorFile) -> str:
    if 0 in file.shape:
        return "the bag is empty"
    if len(file.shape) != 2 or file.dtype.kind not in "fiub":
        return f"an array of {file.dtype} with shape {file.shape}, not numbers in rows"
    return ""

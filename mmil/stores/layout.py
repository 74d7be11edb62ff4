"""The names of a store's tables and attributes, and conversions between arrays and datasets."""

import json
from collections.abc import Iterable
from typing import Any

import h5py
import numpy as np
from numpy.dtypes import StringDType

from mmil import __version__
from mmil.data.catalog import Catalog
from mmil.stores.contents import Arrays, Header
from mmil.stores.history import History

FORMAT, FORMAT_VERSION = "mmil", 2
WRITTEN = "bags_written"  # an attribute of a part that is still growing: how many of its bags have their rows

# Tables with any number of rows for each bag, and the dataset that says which rows are whose.
OFFSETS = {
    "instances": "bags/offsets",
    "images": "bags/image_offsets",
    "regions": "bags/region_offsets",
    "objects": "bags/object_offsets",
    "tiles": "bags/tile_offsets",
}
_CATALOG_COLUMNS = {
    *("bags/name", "bags/labels", "bags/digest", "bags/group", "bags/split", "bags/place", "bags/corrected"),
    "bags/likeness",
    *("images/path", "images/digest", "images/size", "images/appearance"),
    *OFFSETS.values(),
}
FEATURES = ("instances/features", "images/vector", "bags/encoding")  # datasets in which every value must be finite
_NOT_LEARNT = {"bags", *OFFSETS, "classes", "captions", "truth", "skipped", "seen", "split", "corrections"}


def text(values: Iterable[str]) -> np.ndarray:
    """An array that is stored as variable-length UTF-8."""
    return np.array(list(values), StringDType())  # h5py converts these twice as fast as Python's strings


def storable(values: np.ndarray) -> np.ndarray:
    """The array in a type that h5py can write."""
    return values.astype(h5py.string_dtype()) if values.dtype.kind in "UO" else values


def values_of(dataset: h5py.Dataset, where: Any = ()) -> np.ndarray:
    """Read a dataset, with text as `str`."""
    if dataset.dtype.kind == "S":
        return np.array([*map(bytes.decode, dataset[where].tolist())], object)
    if dataset.dtype.kind != "O" or not dataset.ndim or not dataset.size:
        return np.asarray((dataset.asstr() if dataset.dtype.kind == "O" else dataset)[where])
    if not dataset.id.get_storage_size():  # a blank column
        return np.full(dataset.shape, "", object)[where]
    return np.asarray(dataset.astype(StringDType())[where], object)


def datasets(group: h5py.Group) -> dict[str, h5py.Dataset]:
    """Every dataset below `group`, by its path."""
    found: dict[str, h5py.Dataset] = {}
    for member in group.values():
        found |= datasets(member) if isinstance(member, h5py.Group) else {member.name[1:]: member}
    return found


def is_column(name: str) -> bool:
    """Whether a dataset holds rows that a stage computed for each bag."""
    return name.split("/")[0] in ("bags", *OFFSETS) and name not in _CATALOG_COLUMNS


def header_arrays(header: Header) -> Arrays:
    return header.learnt | header.history.arrays()


def attributes(header: Header, catalog: Catalog) -> dict[str, Any]:
    """The root attributes, but for `format` and `kind`, which are written first."""
    return {
        "format_version": FORMAT_VERSION,
        "recipe": json.dumps(header.recipe),
        "written_by": f"mmil {__version__}",
        "root": catalog.root,
        "negative_label": catalog.negative_label,
        **({"shard": json.dumps(catalog.shard._asdict())} if catalog.shard else {}),
    }


def read_header(file: h5py.File) -> Header:
    found = datasets(file).items()
    learnt = {name: values_of(data) for name, data in found if name.split("/")[0] not in _NOT_LEARNT}
    seen = {
        name: (data.astype(StringDType()) if data.dtype.kind == "O" else data)[:]
        for name, data in found
        if name.startswith(("seen/", "split/"))
    }
    table = {name: values_of(data) for name, data in found if name.startswith("corrections/")}
    return Header(file.attrs["kind"], json.loads(file.attrs["recipe"]), learnt, History.from_arrays(seen, table))


def table_rows(file: h5py.File, table: str, *columns: str) -> Iterable[tuple[Any, ...]]:
    """The rows of some columns of a table, as Python values."""
    return zip(*(values_of(file[table][column]).tolist() for column in columns), strict=True)

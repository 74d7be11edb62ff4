"""The file formats of the classic multiple-instance data sets. Each lists instances with their bag and label."""

import io
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from itertools import count, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmil.data.catalog import Account
from mmil.data.headers import GROUP, LABEL, SPLIT
from mmil.data.labels import is_fraction
from mmil.data.tables import Row, all_numbers, read_table, read_text
from mmil.data.vector_bags import FeatureColumns, VectorFile, feature_columns, in_memory
from mmil.errors import InputError, some

_BAG = ("bag", "bag_id", "bag_name", "molecule_name", "molecule", "id", "name")
_OTHERS = {"label": (*LABEL, "y"), "split": SPLIT, "group": GROUP}


class ListedBag(NamedTuple):
    """A bag whose instances were rows of one file."""

    rows: list[Row]  # its label, and perhaps its group and split
    vectors: VectorFile


Instance = tuple[str, Row, Iterable[float]]


class _Instances(NamedTuple):
    bags: Sequence[str]  # of each row
    rows: Sequence[Row]
    features: np.ndarray  # (n, D)
    row: np.ndarray  # (n,): several instances may share one
    named: FeatureColumns = FeatureColumns()


def read_classic(path: Path, columns: str | None, account: Account, shared: Collection[str]) -> dict[str, ListedBag]:
    """The bags by name. `account` is told the columns. The roles `shared` may be those of another table."""
    readers: dict[str, Callable[[Path], Iterable[Instance]]] = {".arff": _arff, ".data": _c45, ".mat": _matlab}
    try:
        reader = readers.get(path.suffix.lower())
        return _by_bag(_in_columns(reader(path)) if reader else _table(path, columns, account, shared))
    except (ValueError, KeyError, IndexError, TypeError, StopIteration, NotImplementedError, OSError) as error:
        raise InputError(
            f"{path}: not a multiple-instance {path.suffix} file that mmil knows ({error!r:.100})"
        ) from error


def _by_bag(instances: _Instances) -> dict[str, ListedBag]:
    rows = defaultdict(list)
    for bag, row in zip(instances.bags, instances.rows, strict=True):
        rows[bag].append(row)
    for bag in rows:
        if not bag:
            raise InputError(f"{rows[bag][0].where}: the bag's id is blank")
        if bag.lower() in ("total", "sum"):
            raise InputError(f"{rows[bag][0].where}: looks like a row of totals; delete it")
    owner = np.fromiter(map(dict(zip(rows, count())).__getitem__, instances.bags), int)[instances.row]
    features, edges = instances.features[np.argsort(owner, kind="stable")], [0, *np.bincount(owner).cumsum().tolist()]
    vectors = (in_memory(features[start:stop], instances.named) for start, stop in pairwise(edges))
    return dict(zip(rows, map(ListedBag, rows.values(), vectors, strict=True), strict=True))


def _in_columns(instances: Iterable[Instance]) -> _Instances:
    each = [(bag, row, np.fromiter(values, float)) for bag, row, values in instances]
    bags, rows, features = zip(*each, strict=True)
    return _Instances(bags, rows, np.array(features), np.arange(len(rows)))


def _table(path: Path, columns: str | None, account: Account, shared: Collection[str]) -> _Instances:
    """With a header, the columns bag and label and any number of features; without, label, bag, features."""
    table = read_table(path, columns, {"bag": _BAG}, _OTHERS, headless=("label", "bag"), rest=True, shared=shared)
    labels, bags = ({row.cells.get(role, "") for row in table} for role in ("label", "bag"))
    lines = len(table.parsed[1] if table.parsed else table)
    if any(map(is_fraction, labels)) or (len(bags) == lines > 9 and 2 * len(labels) > len(bags)):
        raise InputError(
            f"{path}: its labels would be {some(sorted(labels))}, so it looks like one bag's features; "
            "give the folder of such files, or add the headers bag and label"
        )
    named = feature_columns([header.lower() for header in table.others])
    account.columns = table.used | ({"features": named.names} if named.names else {})
    return _Instances([row.cells["bag"] for row in table], table, *all_numbers(table), named)


def _c45(path: Path) -> Iterable[Instance]:
    """Bag, instance, features, class."""
    for line, text in enumerate(read_text(path).splitlines(), 1):
        if text := text.partition("|")[0].strip().removesuffix("."):
            bag, _, *values, label = (cell.strip() for cell in text.split(","))
            yield bag, Row(f"{path}, line {line}", {"label": label}), (float(v.replace("?", "nan")) for v in values)


def _arff(path: Path) -> Iterable[Instance]:
    """WEKA's: an id, a relational attribute, the class."""
    from scipy.io import arff

    for bag, instances, *_, label in arff.loadarff(io.StringIO(read_text(path)))[0]:
        name, label = (_name(value).strip("'\"") for value in (bag, label))
        for instance in instances:
            yield name, Row(str(path), {"label": "" if label == "?" else label}), instance


def _matlab(path: Path) -> Iterable[Instance]:
    """Andrews' variables, or a PRTools data set. Both label instances, and a bag is 1 if any of its own is."""
    import scipy.io
    import scipy.sparse

    try:
        content = scipy.io.loadmat(path, spmatrix=False)
    except scipy.io.matlab.MatReadError as error:
        raise ValueError(error) from error
    if "bag_ids" in content:
        features, bags, labels = (
            value.toarray() if scipy.sparse.issparse(value := content[name]) else value
            for name in ("features", "bag_ids", "labels")
        )
        positive = labels.ravel() > 0
    else:
        data = next(value for name, value in content.items() if not name.startswith("__"))[0, 0]
        features, bags = data["data"], data["ident"][0, 0]["milbag"]
        positive = np.char.strip(data["lablist"][0, 0])[data["nlab"].ravel() - 1] == "positive"
    bags = [_name(bag) for bag in bags.ravel()]
    positive_bags = {bag for bag, is_positive in zip(bags, positive, strict=True) if is_positive}
    for bag, values in zip(bags, features, strict=True):
        yield bag, Row(str(path), {"label": str(int(bag in positive_bags))}), values


def _name(value: Any) -> str:
    if isinstance(value, bytes):
        return value.decode()
    return value.strip() if isinstance(value, str) else np.format_float_positional(float(value), trim="-")

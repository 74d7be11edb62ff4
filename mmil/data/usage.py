"""Refuse the reading options that nothing in a command would use. One --columns serves all of its tables."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, cast

from mmil.data.headers import CORNERS, DATA_ROLES, NONE, named_headers, squashed
from mmil.data.options import READING, DataOptions
from mmil.errors import InputError
from mmil.options import flag

_BOXES = ("image", "path", *CORNERS)
_ROLES_OF_OPTION = {
    "split": ("name", "path", "split"),
    "boxes": (*_BOXES, "score"),
    "truth": (*_BOXES, "label", "tag"),
    "true_boxes": (*_BOXES, "label", "tag"),
    "tags": (*_BOXES, "tag"),
    "synonyms": ("tag", "word"),
    "source": DATA_ROLES,  # a corpus, or what `import` reads
    "labels": ("name", "path", "label", "group", "split"),
}


def require_usable(arguments: Mapping[str, Any]) -> None:
    """`arguments` are all of a stage's, by name. The stages that `run` calls are exempt: each gets all its options."""
    given = [arguments.get(name) or [] for name in ("data", "inputs", "stores", "store")]
    inputs = [Path(path) for value in given for path in (value if isinstance(value, list) else [value])]
    data = [path for path in inputs if not _is_store(path)]
    if inputs and not data and arguments.keys() >= {*READING}:
        for name in READING:
            if arguments[name] is not None:
                raise InputError(f"{inputs[0]}: is a store, but {flag(name)} is for reading DATA; give it to `extract`")
    served = {role for option, roles in _ROLES_OF_OPTION.items() if arguments.get(option) for role in roles}
    for role, header in named_headers(arguments.get("columns")).items():
        if role not in served and not (data and role in DATA_ROLES and _data_uses(data[0], role, header, arguments)):
            raise InputError(f"--columns {role}={header}: no table of this command has such a column; leave it out")


def _data_uses(path: Path, role: str, header: str, arguments: Mapping[str, Any]) -> bool:
    """`read_data` refuses for itself the roles that no other table could have."""
    from mmil.data.datasets import read_data

    if header == NONE or role not in ("path", "caption", "split"):
        return True
    return squashed(read_data(path, cast(DataOptions, arguments)).account.columns.get(role, "")) == squashed(header)


def _is_store(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(4) == b"\x89HDF"

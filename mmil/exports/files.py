"""Writing an export's files: names that stay inside its folder, and JSON that is never whole in memory."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import IO, Any

from mmil.errors import InputError


def inside(name: str) -> PurePosixPath:
    """A path of the user's, as one that cannot leave the folder that it is joined to.

    >>> [str(inside(name)) for name in ("a/b.jpg", "../x.jpg", "/data/x.jpg")]
    ['a/b.jpg', '_parent/x.jpg', '_root/data/x.jpg']
    """
    renamed = {"..": "_parent", "/": "_root", "//": "_root"}
    return PurePosixPath(*(renamed.get(part, part) for part in PurePosixPath(name).parts))


@contextmanager
def new_file(folder: Path, name: str) -> Iterator[IO[bytes]]:
    """The file `name`, `inside` the folder. No file of an export replaces another."""
    path = folder / inside(name)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        file = path.open("xb")
    except (FileExistsError, NotADirectoryError) as error:
        raise InputError(f"{name}: two exported files would have this name; rename one of their sources") from error
    with file:
        yield file


def write_json(file: IO[bytes], value: Any) -> None:
    """Write JSON in which an iterator, as the whole or as a value of the outer dict, is a list of one item a line."""
    if isinstance(value, Iterator):
        file.write(b"[")
        for number, item in enumerate(value):
            file.write((b",\n" if number else b"\n") + _encoded(item))
        file.write(b"\n]")
    elif isinstance(value, dict) and any(isinstance(each, Iterator) for each in value.values()):
        for number, (key, each) in enumerate(value.items()):
            file.write((b",\n" if number else b"{") + _encoded(key) + b": ")
            write_json(file, each)
        file.write(b"}\n")
    else:
        file.write(_encoded(value))


def _encoded(value: Any) -> bytes:
    return json.dumps(value, allow_nan=False).encode()  # ASCII, since many readers use the system's encoding

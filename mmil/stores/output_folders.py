"""Output folders that appear whole or not at all. One is replaced only if it is still just as mmil wrote it."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from mmil.compute.digests import digest_of
from mmil.compute.signals import uninterrupted
from mmil.errors import InputError
from mmil.stores.outputs import locked_output, require_folders_above

_STAMP = ".mmil-export"  # holds the folder's kind and fingerprint
_CLUTTER = (_STAMP, ".cache", ".DS_Store", "Thumbs.db")  # endings of what viewers and loaders leave behind


@contextmanager
def claim_folder(path: Path, kind: str, inputs: Iterable[Path]) -> Iterator[Path]:
    """An empty folder to fill, which then takes the place of `path`. `kind` is one word."""
    require_folders_above(path)
    target = path.resolve()
    if Path.cwd().is_relative_to(target):
        raise InputError(f"{path}: holds the current folder; name a new folder")
    if any(source.resolve().is_relative_to(target) for source in inputs):
        raise InputError(f"{path}: is or holds an input of this command; choose another output")
    with locked_output(path) as output:
        _require_replaceable(path, kind)
        (folder := output.temporary()).mkdir()
        yield folder
        (folder / _STAMP).write_text(f"{kind} {_fingerprint(folder)}\n")
        _require_replaceable(path, kind)  # writing may have taken hours
        with uninterrupted():
            if target.exists():
                target.rename(output.temporary())
            folder.rename(target)


def _require_replaceable(path: Path, kind: str) -> None:
    if not path.exists():
        return
    if not path.is_dir():
        raise InputError(f"{path}: is a file, but {kind} is written as a folder; choose another output")
    if not (found := _fingerprint(path)):
        return
    stamp = (path / _STAMP).read_text(errors="replace").split() if (path / _STAMP).is_file() else []
    if stamp != [kind, str(found)]:
        what = "files that were changed or added since its export" if stamp[:1] == [kind] else "files of another kind"
        raise InputError(f"{path}: would overwrite {what}; delete it or choose another output")


def _fingerprint(folder: Path) -> int:
    """Of the files' paths, sizes and times, in any order. It is 0 if there are none."""
    total = 0
    with os.scandir(folder) as entries:
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                state = str(_fingerprint(Path(entry.path)) or "")
            else:
                status = entry.stat(follow_symlinks=False)
                state = "" if entry.name.endswith(_CLUTTER) else f"{status.st_size} {status.st_mtime_ns}"
            if state:
                total += int(digest_of(os.fsencode(f"{entry.name}/{state}")), 16)
    return total

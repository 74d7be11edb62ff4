"""List the files below a folder, and say why any of them is not data."""

import os
import re
from collections.abc import Callable, Iterator
from fnmatch import translate
from pathlib import Path

from mmil.data.catalog import Account, Skipped
from mmil.errors import InputError

RUN_RECORD = ".mmil-run.json"  # `run` leaves it in its output folder

IMAGE_SUFFIXES = (
    *(".jpg", ".jpeg", ".jfif", ".png", ".webp", ".gif", ".bmp", ".tif", ".tiff", ".avif", ".heic", ".heif", ".jp2"),
    *(".pbm", ".pgm", ".ppm", ".pnm", ".mpo"),
)
# Any other file is tried as an image, so that one in an unknown format is listed, not lost.
_NOT_IMAGES = {
    *(".txt", ".md", ".rst", ".readme", ".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".xml", ".xmp", ".aae", ".yaml"),
    *(".yml", ".html", ".pdf", ".db", ".ini", ".lnk", ".url", ".log", ".h5", ".npy", ".npz", ".mat", ".parquet"),
    *(".py", ".sh", ".ipynb", ".zip", ".gz", ".tar", ".cache", ".names", ".license", ".docx", ".xls", ".ods", ".pt"),
}
_DOCUMENTS = {"license", "licence", "readme", "copying"}
_VIDEOS = {".avi", ".mp4", ".m4v", ".mov", ".mkv", ".mpg", ".mpeg", ".wmv", ".webm", ".mts", ".3gp", ".asf", ".flv"}
_SYSTEM = {"__macosx", "@eadir", "$recycle.bin", "system volume information", "icon\r"}
_RESULTS = {"features.h5", "model.h5", "report.html", "predictions.h5", "split.csv", "encodings.h5", "regions.h5"}


def walk(folder: Path, pass_over: Callable[[str, str], None] = lambda name, cause: None) -> Iterator[tuple[str, ...]]:
    """The path parts of every file, in order, but for hidden ones and results. Links are followed, loops are not."""
    # Folders may be deeper than Python's recursion. Each entry: its parts, and if it is a folder those above it.
    stack: list[tuple[tuple[str, ...], frozenset[tuple[int, int]] | None]] = [((), frozenset())]
    while stack:
        parts, above = stack.pop()
        if above is None:
            yield parts
            continue
        status = os.stat(path := os.path.join(folder, "/".join(parts)))
        if (here := (status.st_dev, status.st_ino)) in above:
            continue
        with os.scandir(path) as listing:
            entries = {entry.name: entry for entry in listing}
        if parts and (RUN_RECORD in entries or len(_RESULTS.intersection(entries)) > 1):
            pass_over("/".join(parts), "results of mmil")
            continue
        above |= {here}
        for name, entry in sorted(entries.items(), reverse=True):
            if name.startswith(".") or name.lower() in _SYSTEM:
                pass_over("/".join((*parts, name)), "hidden or system files")
            else:
                is_folder = os.path.isdir(entry.path) if entry.is_symlink() else entry.is_dir()
                stack.append(((*parts, name), above if is_folder else None))


def _suffix(name: str) -> str:
    _, dot, extension = name.rpartition(".")
    return (dot and dot + extension).lower()


def may_be_image(name: str) -> bool:
    return _suffix(name) not in _NOT_IMAGES and name.lower() not in _DOCUMENTS


def list_images(folder: Path, account: Account) -> tuple[list[str], list[Skipped]]:
    """The paths below `folder` that may be images, and those that are data but cannot be used."""
    paths, skipped = [], []
    for parts in walk(folder, lambda name, cause: account.pass_over(printable(name), cause)):
        name = printable(path := "/".join(parts))
        if not may_be_image(parts[-1]):
            account.pass_over(name, "not images")
        elif _suffix(parts[-1]) in _VIDEOS:
            skipped.append(Skipped(name, "a video; save its frames as images", name))
        elif name != path:
            skipped.append(Skipped(name, "its name is not UTF-8", name))
        else:
            paths.append(path)
    return paths, skipped


def printable(path: str) -> str:
    """A file's name, with any bytes that are not UTF-8 escaped."""
    return path if path.isascii() else os.fsencode(path).decode(errors="backslashreplace")


def words_of(name: str) -> list[str]:
    """
    >>> words_of("SegTrain_2017-v2")
    ['seg', 'train', '2017', 'v', '2']
    """
    return re.findall(r"\d+|[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


class Exclusion:
    """The patterns of --exclude. Each is matched against a file's name, a folder above it, or several in a row."""

    def __init__(self, option: str | None) -> None:
        patterns = [part.strip().replace("\\", "/").removeprefix("./").strip("/") for part in (option or "").split(",")]
        self._patterns = {
            pattern: re.compile(f"{translate(f'*/{pattern}')}|{translate(f'*/{pattern}/*')}", re.IGNORECASE)
            for pattern in patterns
            if pattern
        }
        self._unmatched = {*self._patterns}

    def leaves_out(self, path: str, account: Account) -> bool:
        matched = [pattern for pattern, compiled in self._patterns.items() if compiled.match(f"/{path}")]
        if matched:
            self._unmatched.difference_update(matched)
            account.pass_over(path, "left out by --exclude")
        return bool(matched)

    def require_used(self, source: Path, kept: list[str]) -> None:
        """Refuse a pattern that matched nothing, and patterns that matched everything."""
        if self._patterns and not kept:
            raise InputError(f"{source}: --exclude leaves out everything")
        if self._unmatched:
            raise InputError(f"{source}: --exclude {min(self._unmatched)} matches no name; they are like {kept[0]}")

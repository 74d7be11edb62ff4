"""Local corpora: images with text, in any of the forms that people keep them in."""

import os
import posixpath
import tarfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from mmil.data.catalog import Bag, Catalog, Image, label_matrix
from mmil.data.datasets import read_data
from mmil.data.folders import may_be_image, walk
from mmil.data.options import DataOptions
from mmil.errors import InputError
from mmil.images.pictures import MAX_BYTES, read_file
from mmil.keywords.voting import Passage

_PAGES, _ARCHIVES = (".html", ".htm"), (".warc", ".warc.gz")


class Entry(NamedTuple):
    name: str
    read: Callable[[], bytes]
    passages: list[Passage]


class Corpus:
    """The images of a local corpus, each with its passages of text."""

    def __init__(self, path: Path, options: DataOptions | None = None) -> None:
        self._options = options
        self.path, self.root = path, (path if path.is_dir() else path.parent).resolve()
        self.entries: dict[str, Entry] = {}
        for entry in self._found():
            if entry.passages:  # an image on several pages has the text of them all
                self.entries.setdefault(entry.name, entry._replace(passages=[])).passages.extend(entry.passages)
        if not self.entries:
            raise InputError(
                f"{path}: no image with text; give a table or COCO file of captions, images with .txt beside them, "
                "img2dataset's output, pages saved with their images, or a WARC that holds the images too"
            )

    def catalog(self) -> Catalog:
        classes, labels = label_matrix([()] * len(self.entries))
        return Catalog(str(self.root), classes, [Bag(name, (Image(name),)) for name in self.entries], labels)

    def _found(self) -> Iterator[Entry]:
        if self.path.is_dir():
            names = ["/".join(parts) for parts in walk(self.path)]
        elif self.path.name.lower().endswith((*_PAGES, *_ARCHIVES, ".tar")) and self.path.exists():
            names = [self.path.name]
        else:
            yield from _captioned(read_data(self.path, self._options))
            return
        for name, text in _beside(names).items():
            yield Entry(name, partial(read_file, self.root / name), _caption(read_file(self.root / text), text))
        for name in names:
            if name.lower().endswith(_PAGES):
                yield from self._saved_page(name)
            elif name.lower().endswith(".tar"):
                yield from _tar(self.root / name, name)
        yield from _warcs([self.root / name for name in names if name.lower().endswith(_ARCHIVES)])
        if self.path.is_dir() and (self.path / "captions.csv").exists():
            yield from _captioned(read_data(self.path / "captions.csv", self._options))

    def _saved_page(self, name: str) -> Iterator[Entry]:
        from mmil.keywords.pages import Page

        for addresses, texts in Page(read_file(self.root / name)).images():
            for address in addresses:
                relative = posixpath.normpath(
                    posixpath.join(posixpath.dirname(name), unquote(address.partition("?")[0]))
                )
                # A page is someone else's text: it may not point at files outside the corpus.
                if not relative.startswith(("/", "..")) and os.path.isfile(self.root / relative):
                    yield Entry(relative, partial(read_file, self.root / relative), [Passage(*t, name) for t in texts])
                    break


def _captioned(catalog: Catalog) -> Iterator[Entry]:
    for image in (image for bag in catalog.bags for image in bag.images):
        passages = [Passage(caption, 1, image.path) for caption in image.captions]
        yield Entry(image.path, partial(read_file, Path(catalog.root, image.path)), passages)


def _beside(names: list[str]) -> dict[str, str]:
    """For each image that has one, the .txt of the same name."""
    texts = {name[:-4]: name for name in names if name.lower().endswith(".txt")}
    images = (name for name in names if may_be_image(name))
    return {name: text for name in images if (text := texts.get(posixpath.splitext(name)[0]) or texts.get(name))}


def _caption(content: bytes, document: str) -> list[Passage]:
    text = content.decode("utf-8-sig", errors="replace").replace("\0", "").strip()
    return [Passage(text, 1, document)] if text else []


def _tar(path: Path, name: str) -> Iterator[Entry]:
    try:
        with tarfile.open(path, "r:") as archive:
            members = {member.name: member for member in archive if member.isfile() and member.size <= MAX_BYTES}
    except tarfile.TarError as error:
        raise InputError(f"{path}: not a whole, uncompressed tar ({error}); mend or delete it") from error

    def read(member: str) -> bytes:
        with path.open("rb") as file:
            file.seek(members[member].offset_data)
            return file.read(members[member].size)

    for image, text in _beside(sorted(members)).items():
        yield Entry(f"{name}/{image}", partial(read, image), _caption(read(text), f"{name}/{text}"))


def _warcs(paths: list[Path]) -> Iterator[Entry]:
    from mmil.data.warcs import shown_images

    return (Entry(*image) for image in shown_images(paths))

"""Stages as lazy sources of bags, so that one definition serves both writing a store and predicting."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np

from mmil.data.catalog import Bag, Image, Skipped, digest_of, digest_of_bag
from mmil.data.datasets import read_data
from mmil.data.pictures import Picture, read_file
from mmil.errors import InputError, UnreadableError
from mmil.stores.contents import Arrays, Header, Item, Source, digest_of_arrays, stacked
from mmil.stores.reading import Store, is_hdf5


class Files:
    """A data set's image files: the start of every chain."""

    waiting = 0

    def __init__(self, path: Path) -> None:
        self.path, self.header, self.catalog = path, Header("images"), read_data(path)
        self._boxes: dict[str, np.ndarray] | None = None

    def give_boxes(self, boxes: dict[str, np.ndarray]) -> None:
        """Attach boxes to images, by path. They count towards a bag's digest, as its rows will depend on them."""
        self._boxes = boxes

    def identify(self, index: int) -> Bag:
        bag = self.read(index).bag
        images = tuple(image._replace(digest=self._digest(image)) for image in bag.images)
        return bag._replace(images=images, digest=digest_of_bag([image.digest for image in images], bag.digest))

    def read(self, index: int) -> Item:
        bag = self.catalog.bags[index]
        if self._boxes is None:
            return Item(bag, {})
        boxes = [self._boxes.get(image.path, np.zeros((0, 4), np.int32)) for image in bag.images]
        owner = np.repeat(np.arange(len(boxes)), [len(each) for each in boxes])
        rows = {"regions/boxes": np.concatenate(boxes), "regions/image": owner}
        return Item(bag._replace(digest=digest_of_arrays(rows)), rows)

    def _digest(self, image: Image) -> str:
        try:
            return digest_of(read_file(Path(self.catalog.root, image.path)))
        except UnreadableError:
            return ""


@contextmanager
def open_data(path: Path, negative_label: str | None, *kinds: str) -> Iterator[Source]:
    """DATA, or a store of one of `kinds`."""
    if is_hdf5(path) and not kinds:
        raise InputError(f"{path}: is a store, but this needs images: a folder or a table of paths")
    with Store(path, *kinds) if is_hdf5(path) else nullcontext(Files(path)) as source:
        source.catalog = source.catalog.with_negative_label(negative_label, path)
        yield source


def unchanged_picture(path: Path, digest: str) -> Picture:
    if digest_of(content := read_file(path)) != digest:
        raise UnreadableError("changed since its features were made")
    return Picture(content)


class Derived:
    """`compute` applied to each bag of another source."""

    def __init__(self, source: Source, header: Header, compute: Callable[[Item], Arrays], waiting: int = 0) -> None:
        self.path, self.catalog, self.header = source.path, source.catalog, header
        self._source, self._compute, self.waiting = source, compute, max(waiting, source.waiting)

    def identify(self, index: int) -> Bag:
        return self._source.identify(index)

    def read(self, index: int) -> Item:
        item = self._source.read(index)
        try:
            return item._replace(rows=self._compute(item)) if item.rows else item
        except UnreadableError as error:
            return Item(item.bag, {}, (*item.skipped, Skipped(item.bag.name, str(error), item.bag.name)))


class FromPictures:
    """`compute` applied to each image file of a source, with its regions' boxes if the source has any."""

    def __init__(
        self, source: Source, header: Header, compute: Callable[[Picture, np.ndarray | None], Arrays], waiting: int = 0
    ) -> None:
        self.path, self.catalog, self.header = source.path, source.catalog, header
        self._source, self._compute, self.waiting = source, compute, waiting

    def identify(self, index: int) -> Bag:
        return self._source.identify(index)

    def read(self, index: int) -> Item:
        bag, given, _ = self._source.read(index)
        table = "instances" if self._source.header.kind == "regions" else "regions"
        images: list[Image] = []
        parts, skipped, digests = [], [], []
        for position, image in enumerate(bag.images):
            digest = ""
            try:
                content = read_file(Path(self.catalog.root, image.path))
                digest = digest_of(content)
                if image.digest not in ("", digest):
                    raise UnreadableError(f"changed since {self.path.name} was made")
                picture = Picture(content)
                boxes = (
                    given[f"{table}/boxes"][given[f"{table}/image"] == position] if f"{table}/boxes" in given else None
                )
                rows = self._compute(picture, boxes)
                for name in [name for name in rows if name.endswith("/boxes")]:
                    rows[name.replace("boxes", "image")] = np.full(len(rows[name]), len(images), np.int32)
                parts.append(rows)
                images.append(image._replace(digest=digest, size=picture.size))
            except UnreadableError as error:
                skipped.append(Skipped(image.path, str(error), bag.name, digest))
            digests.append(digest)
        as_stored = self._source.header.kind != "images" and not skipped
        digest = bag.digest if as_stored else digest_of_bag(digests, bag.digest)
        return Item(bag._replace(images=tuple(images), digest=digest), stacked(parts), tuple(skipped))

"""A data set's image files as a source of bags."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import numpy as np

from mmil.compute.digests import digest_of
from mmil.data.catalog import Bag, Catalog, Image, digest_of_bag
from mmil.data.datasets import read_data
from mmil.data.options import DataOptions
from mmil.data.summary import summarise, summary_lines
from mmil.errors import InputError, UnreadableError
from mmil.images.pictures import read_file
from mmil.messages import description_log
from mmil.stores.contents import Header, Item, Source, digest_of_arrays
from mmil.stores.reading import Store, is_hdf5


class Files:
    """A data set's image files: the start of every chain."""

    waiting = 0

    def __init__(self, path: Path, options: DataOptions) -> None:
        self.path, self.header, self.catalog = path, Header("images"), read_data(path, options)
        self._boxes: dict[str, np.ndarray] | None = None
        self._to_describe: Catalog | None = None
        self._describing = threading.Lock()

    def describe_before_reading(self) -> None:
        """The description waits for the first bag, so that a stage's refusal is its only line."""
        self._to_describe = self.catalog

    def give_boxes(self, boxes: dict[str, np.ndarray]) -> None:
        """Attach boxes to images, by path. They count towards a bag's digest, as its rows will depend on them."""
        self._boxes = boxes

    def identify(self, index: int) -> Bag:
        bag = self.read(index).bag
        images = tuple(image._replace(digest=self._digest(image)) for image in bag.images)
        return bag._replace(images=images, digest=digest_of_bag([image.digest for image in images], bag.digest))

    def read(self, index: int) -> Item:
        with self._describing:
            if self._to_describe:
                describe(self.path, self._to_describe)
            self._to_describe = None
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


def describe(path: Path, catalog: Catalog) -> None:
    """Say in a few lines what `path` was taken to be."""
    description_log.info(f"{path}: " + "\n".join(summary_lines(summarise(catalog))))


@contextmanager
def open_data(
    path: Path, options: DataOptions, negative_label: str | None, *kinds: str, shard_ok: bool = False
) -> Iterator[Source]:
    """DATA, which is described when work on it begins; or a store of one of `kinds`."""
    if is_hdf5(path) and not kinds:
        raise InputError(f"{path}: is a store, but this needs images: a folder or a table of paths")
    with Store(path, *kinds, shard_ok=shard_ok) if is_hdf5(path) else nullcontext(Files(path, options)) as source:
        source.catalog = source.catalog.with_negative_label(negative_label, path)
        if isinstance(source, Files):
            source.describe_before_reading()
        yield source

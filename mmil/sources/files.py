"""A data set's image files as a source of bags."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from pathlib import Path

import numpy as np

from mmil.compute.digests import digest_of
from mmil.data.catalog import Bag, Catalog, Image, digest_of_bag
from mmil.data.datasets import read_data
from mmil.data.options import DataOptions
from mmil.data.summary import summarise, summary_lines
from mmil.errors import InputError, UnreadableError
from mmil.images.pictures import read_file
from mmil.messages import log
from mmil.stores.contents import Header, Item, Source, digest_of_arrays
from mmil.stores.reading import Store, is_hdf5

_DESCRIBED = ContextVar("described", default=False)


class Files:
    """A data set's image files: the start of every chain."""

    waiting = 0

    def __init__(self, path: Path, options: DataOptions) -> None:
        self.path, self.header, self.catalog = path, Header("images"), read_data(path, options)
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
def described() -> Iterator[None]:
    """Within this, DATA has been described already, and stages that open it do not say so again."""
    token = _DESCRIBED.set(True)
    try:
        yield
    finally:
        _DESCRIBED.reset(token)


def describe(path: Path, catalog: Catalog) -> None:
    """Say in a few lines what `path` was taken to be."""
    if not _DESCRIBED.get():
        log.info(f"{path}: " + "\n".join(summary_lines(summarise(catalog))))


@contextmanager
def open_data(
    path: Path,
    options: DataOptions,
    negative_label: str | None,
    *kinds: str,
    quiet: bool = False,
    shard_ok: bool = False,
) -> Iterator[Source]:
    """DATA, which is described unless `quiet`; or a store of one of `kinds`."""
    if is_hdf5(path) and not kinds:
        raise InputError(f"{path}: is a store, but this needs images: a folder or a table of paths")
    with Store(path, *kinds, shard_ok=shard_ok) if is_hdf5(path) else nullcontext(Files(path, options)) as source:
        source.catalog = source.catalog.with_negative_label(negative_label, path)
        if isinstance(source, Files) and not quiet:
            describe(path, source.catalog)
        yield source

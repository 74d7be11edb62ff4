"""Bags whose rows are computed from their image files."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from mmil.compute.digests import digest_of
from mmil.data.catalog import Bag, Image, Skipped, digest_of_bag
from mmil.errors import UnreadableError
from mmil.images.appearance import appearance
from mmil.images.decoding import Decoding
from mmil.images.pictures import Picture, read_file
from mmil.messages import log
from mmil.stores.contents import Arrays, Header, Item, Recipe, Source, stacked


def unchanged_picture(path: Path, digest: str, recipe: Recipe | None = None) -> Picture:
    """The image at `path`, decoded as `recipe` says, if it is still the file that a store was made from."""
    if digest_of(content := read_file(path)) != digest:
        raise UnreadableError("changed since its features were made")
    return Picture(content, Decoding.of(recipe or {}))


class FromPictures:
    """`compute` applied to each image file of a source, with its regions' boxes if the source has any."""

    def __init__(
        self, source: Source, header: Header, compute: Callable[[Picture, np.ndarray | None], Arrays], waiting: int = 0
    ) -> None:
        self.path, self.catalog, self.header = source.path, source.catalog, header
        self._source, self._compute, self.waiting = source, compute, waiting
        self._looks_for_stacks = not Decoding.of(header.recipe).frames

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
                picture = Picture(content, Decoding.of(self.header.recipe))
                if self._looks_for_stacks and (frames := picture.frames) > 1:
                    self._looks_for_stacks = False
                    log.warning(f"{image.path}: has {frames} frames; of it and any other stack only the first is read")
                boxes = (
                    given[f"{table}/boxes"][given[f"{table}/image"] == position] if f"{table}/boxes" in given else None
                )
                rows = self._compute(picture, boxes)
                for name in [name for name in rows if name.endswith("/boxes")]:
                    rows[name.replace("boxes", "image")] = np.full(len(rows[name]), len(images), np.int32)
                images.append(image._replace(digest=digest, size=picture.size, appearance=appearance(picture)))
                parts.append(rows)
            except UnreadableError as error:
                skipped.append(Skipped(image.path, str(error), bag.name, digest))
            digests.append(digest)
        as_stored = self._source.header.kind != "images" and not skipped
        digest = bag.digest if as_stored else digest_of_bag(digests, bag.digest)
        return Item(bag._replace(images=tuple(images), digest=digest), stacked(parts), tuple(skipped))

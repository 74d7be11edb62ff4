"""What an export is written from: a store's predictions, pairs or regions, as the objects of each image."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Annotated, NamedTuple, TypedDict

import numpy as np

from mmil.compute.threads import in_order
from mmil.data.catalog import Image
from mmil.errors import InputError, UnreadableError, some
from mmil.geometry.masks import Objects, decode_mask
from mmil.images.pictures import Picture
from mmil.messages import count, log, progress
from mmil.options import Help, Jobs
from mmil.sources.pictures import unchanged_picture
from mmil.stores.contents import Arrays, stacked
from mmil.stores.predictions import model_classes, unfamiliar_bags
from mmil.stores.reading import Store

_WHOLE_BOX = np.ones((1, 1), bool)


class ExportOptions(TypedDict, total=False):
    """The options of `export`. The table of formats says which of them each format takes."""

    least_score: Annotated[
        float | None,
        Help("Give all that score at least this. Default: the objects that are believed; all pairs.", least=0, most=1),
    ]
    polygons: Annotated[bool | None, Help("yolo, label-studio: outlines in place of boxes.", default=False)]
    split: Annotated[Path | None, Help("yolo: table of name and split, as `mmil split` writes it.")]
    root: Annotated[Path | None, Help("yolo, label-studio, overlays: the images' folder, if it has moved.")]
    image_url: Annotated[str | None, Help("label-studio: the address of the images' folder.", metavar="URL")]
    side: Annotated[int | None, Help("overlays: the longer side. Default: 640 to 1600.", least=64, most=16384)]
    no_heat: Annotated[bool | None, Help("overlays: leave the heat map out.", default=False)]
    microns_per_pixel: Annotated[
        float | None, Help("geojson: the slides' resolution, if tiles are in micrometres, as STAMP's are.", above=0)
    ]
    jobs: Jobs


class ImageFindings(NamedTuple):
    """One image with its chosen objects, best first."""

    image: Image
    objects: Objects
    bag: int  # the index of its bag; of the first, if several share the image
    position: int  # within that bag


class Findings:
    """An open store, read one image at a time. Objects that have no masks, such as regions, fill their boxes."""

    def __init__(self, store: Store, options: ExportOptions) -> None:
        self.store, self.catalog, self.options = store, store.catalog, options
        self.root = (options.get("root") or Path(self.catalog.root)).resolve()
        self.of_predictions = store.kind == "predictions"
        self.has_masks = self.of_predictions or "instances/mask" in store.shapes()
        self.unfamiliar = unfamiliar_bags(store)
        self.passed_over: list[str] = []  # the images or slides that a format could not write
        self.places: dict[str, list[tuple[int, int]]] = defaultdict(list)  # by path: its bags, and its position in each
        for index, bag in enumerate(self.catalog.bags):
            for position, image in enumerate(bag.images):
                self.places[image.path].append((index, position))
        self._last: tuple[int, Objects] | None = None
        if store.kind == "regions" and options.get("least_score") and "instances/score" not in store.shapes():
            raise InputError(f"{store.path}: its regions have no scores; leave --least-score out")
        if options.get("polygons") and not self.has_masks:
            raise InputError(f"{store.path}: {store.kind} are boxes, with no outlines; leave --polygons out")

    @cached_property
    def classes(self) -> list[str]:
        """The names that the objects' classes index: a model's classes, the pairs' keywords, or "region"."""
        if self.store.kind != "pairs":
            return model_classes(self.store) if self.of_predictions else ["region"]
        words = set[str]()
        for index in range(len(self.catalog.bags)):
            chosen = self.store.column("instances/score", index) >= (self.options.get("least_score") or 0)
            words.update(self.store.column("instances/word", index)[chosen])
        return sorted(words)

    def require_objects(self) -> None:
        """Refuse a store that cannot hold objects, which an export would show as images with nothing in them."""
        if self.catalog.bags and not self.places:
            raise InputError(f"{self.store.path}: its bags are vectors, not images; for a slide's tiles, use geojson")
        if self.of_predictions and not self.store.recipe["predict"]["objects"]:
            raise InputError(
                f"{self.store.path}: holds scores but no objects; predict from images or features, with a MIL model"
            )

    def mark(self, path: str) -> dict[str, bool]:
        """Whether an image's bag is unfamiliar, as a field for its entry. Empty if the store has no such marks."""
        bags = [bag for bag, _ in self.places[path]]
        return {} if self.unfamiliar is None else {"unfamiliar": bool(self.unfamiliar[bags].any())}

    def images(self) -> Iterator[Image]:
        """Each image once, in the store's order."""
        return (self.catalog.bags[places[0][0]].images[places[0][1]] for places in self.places.values())

    def __iter__(self) -> Iterator[ImageFindings]:
        pairs = zip(self.images(), self.places.values(), strict=True)
        for image, places in progress(pairs, len(self.places), "export", "images"):
            each = [self._objects_in(*place) for place in places]
            merged = each[0] if len(each) == 1 else Objects.from_rows(stacked([found.rows() for found in each]))
            yield ImageFindings(image, merged.take(np.argsort(-merged.scores, kind="stable")), *places[0])

    def for_each(self, write: Callable[[ImageFindings], object]) -> None:
        """Call `write` for every image, on several threads."""
        for _ in in_order(write, self, self.options.get("jobs"), ahead=1):
            pass

    def with_pictures(self, write: Callable[[ImageFindings, Picture], object]) -> None:
        """As `for_each`, with the image's file. One that is gone or has changed is passed over, and named."""

        def with_picture(found: ImageFindings) -> None:
            try:
                write(found, unchanged_picture(self.root / found.image.path, found.image.digest, self.store.recipe))
            except UnreadableError as error:
                self.passed_over.append(f"{found.image.path}: {error}")

        self.for_each(with_picture)
        self.passed_over.sort()
        if self.passed_over and len(self.passed_over) == len(self.places):
            raise InputError(
                f"{self.root}: none of {count(len(self.places), 'image')} can be read ({some(self.passed_over, 1)}); "
                "if they have moved, give their folder with --root"
            )
        for line in self.passed_over:
            log.warning(f"skipped {line}")

    def _objects_in(self, bag: int, position: int) -> Objects:
        if not self._last or self._last[0] != bag:
            rows = self.store.rows(bag)
            found = Objects.from_rows(rows) if self.of_predictions else self._boxes(rows)
            self._last = bag, found.chosen(self.options.get("least_score"))
        return self._last[1].take(self._last[1].image == position)

    @cached_property
    def _column_of(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.classes)}

    def _boxes(self, rows: Arrays) -> Objects:
        boxes = rows["instances/boxes"]
        words = rows.get("instances/word", self.classes * len(boxes) if self.store.kind == "regions" else ())
        classes = np.array([self._column_of.get(word, -1) for word in words], int)  # -1 is never chosen
        scores = rows.get("instances/score", np.ones(len(boxes), np.float32))
        masks = [*map(decode_mask, rows.get("instances/mask", ()), rows.get("instances/mask_size", ()), strict=True)]
        return Objects(
            classes, scores, boxes, rows["instances/image"], classes >= 0, masks or [_WHOLE_BOX] * len(boxes)
        )

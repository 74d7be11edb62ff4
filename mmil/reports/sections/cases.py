"""Every bag of some predictions, packed for the page's script. `template/cases.js` unpacks it.

Bags are in the order in which the page first lists them: the worst mistakes first. The first ones also get pictures.
"""

import base64
import json
import zlib
from enum import IntEnum
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import PIL.Image

from mmil.data.catalog import Image
from mmil.data.truth import true_mask
from mmil.errors import InputError
from mmil.geometry.boxes import working_size
from mmil.geometry.masks import encode_mask
from mmil.reports.sections.reviews import given_corrections, review_lists
from mmil.reports.wording import no_class, noun_of
from mmil.stores.predictions import model_classes
from mmil.stores.reading import Store

_TRUE, _PREDICTED, _UNKNOWN = 1, 2, 4  # the bits of a score's flags
_LEAST_SCORES = 3  # for each bag, however many bags there are
_FIRST_OF_A_LIST = 96  # bags of each list to review that get their pictures before any other
_FIRST_RIGHT = 12  # and of the right answers, which the summary shows
_TRUE_MASK_SIDE = 160
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)


class Part(IntEnum):
    """What a bag was to the model."""

    TEST, HELD_OUT, SEEN, LEFT_OUT, UNLABELLED = range(5)


class Room(NamedTuple):
    """How much one page holds."""

    scores: int = 2_000_000
    boxes: int = 150_000
    pictures: int = 2000

    def shared_by(self, count: int) -> Room:
        return Room(*(each // count for each in self))


class Cases:
    """`pictured` lists the images that get a picture, a heat map and masks, the most wanted first."""

    def __init__(self, store: Store, tested: list[int], room: Room) -> None:
        self.store, self.catalog, self.room = store, store.catalog, room
        self.known, self._datasets = len(model_classes(store)), store.shapes()
        others = ((0, 0), (0, len(self.catalog.classes) - self.known))
        self.scores = np.pad(store.array("bags/scores").astype(np.float32), others, constant_values=-np.inf)
        self.said = np.pad(store.array("bags/predicted") > 0, others)
        self.parts, self.lists = self._parts(tested), review_lists(store)
        self._errors = (self.catalog.labels != 0) & ((self.catalog.labels > 0) != self.said)
        self.order = self._worst_first()
        best = np.arange(len(self.scores)), self.scores.argmax(axis=1)
        self.covers = store.array("bags/image")[best] if "bags/image" in self._datasets else 0 * best[0]
        self.pictured = self._pictured()
        self.scores_each = min(self.known, max(_LEAST_SCORES, room.scores // len(self.order)))
        self.without_boxes = 0  # bags whose boxes found no room; `packed` counts them

    def _parts(self, tested: list[int]) -> np.ndarray:
        seen = np.array([*map(self.store.header.history.saw, self.catalog.bags)])
        passed_over = np.array([bag.split == "train" for bag in self.catalog.bags]) & ~seen  # as by --disk
        held_out = (self.store.array("bags/held_out") > 0) | passed_over
        parts = np.select([~self.catalog.labelled, held_out, seen], [Part.UNLABELLED, Part.HELD_OUT, Part.SEEN], -1)
        parts[tested] = Part.TEST
        return np.where(parts < 0, Part.LEFT_OUT, parts).astype(np.uint8)

    def _worst_first(self) -> np.ndarray:
        """Mistakes, by part: those that passed as holding nothing, then the surest. The rest are shuffled."""
        labels, scores = self.catalog.labels, self.scores[:, : self.known]
        wrong = self._errors.any(axis=1)
        overlooked = wrong & ~self.said.any(axis=1)
        thresholds = self.store.recipe["predict"].get("thresholds", scores.mean())
        sureness = (np.abs(scores - thresholds) * self._errors[:, : self.known]).max(axis=1)
        shuffled = np.random.default_rng(0).random(len(labels))
        surest = np.lexsort((shuffled, -sureness))
        # True classes take turns, so that a rare one's mistakes are not buried under a common one's.
        kinds = np.column_stack([wrong, self.parts, overlooked, labels.argmax(axis=1)])[surest]
        kind, turn = np.unique(kinds, axis=0, return_inverse=True)[1].ravel(), np.zeros(len(labels), int)
        grouped = np.argsort(kind, kind="stable")
        turn[surest[grouped]] = np.arange(len(kind)) - np.searchsorted(kind[grouped], kind[grouped])
        return np.lexsort((shuffled, -sureness, turn * wrong, ~overlooked, self.parts, ~wrong))

    def _pictured(self) -> list[tuple[int, int]]:
        """As (bag, position in the bag): first one image of each bag, then their others."""
        listed = [entry.bag for entries in self.lists.values() for entry in entries[:_FIRST_OF_A_LIST]]
        order = self.order[: self.room.pictures].tolist()
        right = self.order[self._errors.any(axis=1).sum() :][:_FIRST_RIGHT].tolist()
        first = [*order[:_FIRST_OF_A_LIST], *right, *listed, *order]
        images = {index: len(self.catalog.bags[index].images) for index in first}
        covers = [(index, int(self.covers[index])) for index, count in images.items() if count]
        others = [(index, position) for index, count in images.items() for position in range(count)]
        return list(islice(dict.fromkeys([*covers, *others]), self.room.pictures))

    def packed(self) -> dict[str, Any]:
        catalog, settings, row_of = self.catalog, self.store.recipe["predict"], np.argsort(self.order).tolist()
        bags = [catalog.bags[index] for index in self.order.tolist()]
        single = (catalog.labels > 0).sum(axis=1).max() <= 1 and self.said.sum(axis=1).max() <= 1
        return {
            "noun": noun_of(catalog),
            "classes": [*catalog.classes, no_class(catalog)],
            "known": self.known,
            "atMostOne": settings.get("at_most_one", bool(single)),
            "thresholds": settings.get("thresholds"),
            "ownThresholds": settings.get("own_thresholds", settings.get("thresholds", [])),
            "range": [float(self.scores[:, : self.known].min()), float(self.scores.max())],
            "lists": {
                name: [(row_of[bag], note, None if twin is None else row_of[twin]) for bag, note, twin in entries]
                for name, entries in self.lists.items()
            },
            "given": given_corrections(self.store),
            "packed": {
                "names": _pack(json.dumps([bag.name for bag in bags]).encode()),
                "digests": _pack("\n".join(bag.digest for bag in bags).encode()),
                "details": _pack("\n".join(self._details()).encode()),
                "parts": _pack(self.parts[self.order].tobytes()),
                **{name: _pack(values.tobytes()) for name, values in self._score_rows().items()},
            },
        }

    def _score_rows(self) -> dict[str, np.ndarray]:
        """A row for each class of each bag; where those are too many, for its best, true and predicted classes."""
        scores, labels = self.scores[self.order], self.catalog.labels[self.order]
        unknown = (labels == 0) & labels.any(axis=1, keepdims=True)
        flags = (_TRUE * (labels > 0) + _PREDICTED * self.said[self.order] + _UNKNOWN * unknown).astype(np.uint8)
        kept = flags > 0
        np.put_along_axis(kept, np.argpartition(-scores, self.scores_each - 1)[:, : self.scores_each], True, axis=1)
        return {
            "counts": kept.sum(axis=1).astype("<u2"),
            "columns": np.nonzero(kept)[1].astype("<u2"),
            "flags": flags[kept],
            "scores": (scores[kept].view(np.uint32) & 0xFFFFFF00).astype("<u4"),  # five digits pack smaller than seven
        }

    def _details(self) -> list[str]:
        """A line of JSON for each bag: [cover, images], with [path, digest, width, height, objects, truth, layers]."""
        pictured, objects, room, lines = {*self.pictured}, self._objects(), self.room.boxes, []
        encode, covers = json.JSONEncoder(separators=(",", ":")).encode, self.covers.tolist()
        for index in self.order.tolist():
            bag, images, bare = self.catalog.bags[index], [], False
            for position, image in enumerate(bag.images):
                found = objects.get((index, position), {})
                truth = [(thing.label, *thing.box) for thing in image.objects]
                layers = self._layers(index, position, image, list(found)) if (index, position) in pictured else 0
                room -= len(found) + len(truth)
                if room < 0 and not layers:
                    bare, found, truth = bare or bool(found or truth), {}, []
                path, digest = (image.path != bag.name) * image.path, (image.digest != bag.digest) * image.digest
                images.append([path, digest, *image.size, list(found.values()), truth, layers])
            self.without_boxes += bare
            lines.append(encode([covers[index], images]))
        return lines

    def _objects(self) -> dict[tuple[int, int], dict[int, list[float]]]:
        """By bag and image, then by row in the bag: [class, score, believed, x0, y0, x1, y1].

        They are those that the model believes in, and its best guess at each true class that it has none of.
        """
        if "objects/class" not in self._datasets:
            return {}
        names = "class", "score", "believed", "image", "boxes"
        classes, scores, believed, image, boxes = (self.store.array(f"objects/{name}") for name in names)
        offsets = self.store.offsets["objects"]
        owner = np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))
        ranked = np.lexsort((-scores, -believed))
        best = ranked[np.unique((owner * self.known + classes)[ranked], return_index=True)[1]]
        rows = np.union1d(np.flatnonzero(believed), best[self.catalog.labels[owner[best], classes[best]] > 0])
        columns = owner, image, np.arange(len(owner)) - offsets[owner], classes, scores, believed, boxes
        found: dict[tuple[int, int], dict[int, list[float]]] = {}
        for bag, position, row, c, score, sure, box in zip(*(each[rows].tolist() for each in columns), strict=True):
            found.setdefault((bag, position), {})[row] = [c, round(score, 2), sure, *box]
        return found

    def _layers(self, index: int, position: int, image: Image, rows: list[int]) -> dict[str, Any]:
        """An image's heat map as a hexadecimal digit a cell, and masks as their width and run lengths."""
        layers: dict[str, Any] = {"masks": []}
        if rows:
            sizes, runs = (self.store.column(f"objects/{name}", index)[rows] for name in ("mask_size", "mask"))
            layers["masks"] = [*zip(sizes[:, 0].tolist(), runs, strict=True)]
        if "images/heat" in self._datasets and (heat := self.store.column("images/heat", index)[position]).any():
            layers["heat"] = _HEX[heat // 16].tobytes().decode()
        if self.parts[index] == Part.TEST:
            layers["trueMask"] = _true_mask(self.catalog.root, image)
        return layers


def _true_mask(root: str, image: Image) -> tuple[int, str] | None:
    try:
        mask = true_mask(root, image)
    except InputError:  # it has moved with its image, which the page reports
        return None
    if mask is None or not mask.any():
        return None
    size = working_size(image.size, _TRUE_MASK_SIDE, 1)
    small = PIL.Image.fromarray(mask.astype(np.uint8) * 255).resize(size, PIL.Image.Resampling.BOX)
    return small.width, encode_mask(np.asarray(small) > 64)


def _pack(content: bytes) -> str:
    return base64.b64encode(zlib.compress(content, 4)).decode()

"""The truth that keywords and pairs are scored against: tags, their boxes and their synonyms."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

from mmil.data.box_tables import box_of, rows_by_image
from mmil.data.catalog import Catalog
from mmil.data.headers import CORNERS, PATH
from mmil.data.labels import label_sets
from mmil.data.tables import Row, read_table, read_text
from mmil.errors import InputError

_TAG = ("tag", "tags", "class", "label", "keyword")


class Truth(NamedTuple):
    """The true tags that words and pairs are scored against, and the words that count for each."""

    tags: list[dict[str, list[tuple[int, list[float]]]]]  # for each bag, each tag's boxes, with their image in the bag
    synonyms: dict[str, set[str]]


def read_truth(catalog: Catalog, tags: Path | None, synonyms: Path | None, columns: str | None = None) -> Truth:
    """From a table of tags, or else from the data set's own classes and objects."""
    found: list[dict[str, list[tuple[int, list[float]]]]] = [defaultdict(list) for _ in catalog.bags]
    listed = (
        rows_by_image(tags, read_table(tags, columns, {"image": ("image", *PATH), "tag": _TAG}, CORNERS), catalog)
        if tags
        else {}
    )
    rows = [row for its_rows in listed.values() for row in its_rows]
    names = dict(
        zip(map(id, rows), label_sets([Row(row.where, {"label": row.cells["tag"]})] for row in rows), strict=True)
    )
    for bag, labels, its_tags in zip(catalog.bags, catalog.labels, found, strict=True):
        if not tags:
            its_tags |= {name: [] for name, label in zip(catalog.classes, labels, strict=True) if label > 0}
        for i, image in enumerate(bag.images):
            for thing in () if tags else image.objects:
                its_tags[thing.label].append((i, list(thing.box)))
            for row in listed.get(image.path, ()):
                for name in names[id(row)]:
                    its_tags[name] += [(i, box_of(row))] if any(row.cells.get(corner) for corner in CORNERS) else []
    return Truth(found, _read_synonyms(synonyms, columns) if synonyms else {})


def _read_synonyms(path: Path, columns: str | None) -> dict[str, set[str]]:
    words: dict[str, set[str]] = defaultdict(set)
    if path.suffix.lower() == ".json":
        try:
            for tag, listed in json.loads(read_text(path)).items():
                words[tag.lower()] |= {word.lower() for word in ([listed] if isinstance(listed, str) else listed)}
        except (ValueError, TypeError, AttributeError) as error:
            raise InputError(f'{path}: not JSON like {{"bicycle": ["bike", "cycle"]}}') from error
    else:
        for row in read_table(path, columns, {"tag": _TAG, "word": ("word", "words", "synonym", "synonyms")}):
            words[row.cells["tag"].lower()] |= {*re.findall(r"[^\W\d_]+", row.cells["word"].lower())}
    return words

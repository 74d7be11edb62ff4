"""What there is to review: suspect labels, bags to label next, unfamiliar ones, and the corrections made so far."""

from typing import Any, NamedTuple

from mmil.data.corrections import Matcher
from mmil.stores.predictions import strangest_first
from mmil.stores.reading import Store


class Entry(NamedTuple):
    """A bag in a list, why it is there, and any other bag that this is about."""

    bag: int
    note: str
    twin: int | None = None


def review_lists(store: Store) -> dict[str, list[Entry]]:
    """Those that are not empty, by their names in the page's address."""
    lists = {
        "unfamiliar": [Entry(bag, "Unlike anything in training") for bag in strangest_first(store)],
    }
    return {name: entries for name, entries in lists.items() if entries}


def given_corrections(store: Store) -> list[dict[str, Any]]:
    """The rows that the model was given, under the names and digests that their bags and images have here."""
    if not (given := store.header.history.corrections):
        return []
    labels, boxes = Matcher(row for row in given if not row.box), Matcher(row for row in given if row.box)
    rows, unmatched = [], dict.fromkeys(given)
    for bag in store.catalog.bags:
        found = [(row, "", bag.digest) for row in labels.of_bag(bag)]
        found += [(row, image.path, image.digest) for image in bag.images for row in boxes.of_image(image)]
        for row, image_path, digest in found:
            rows.append(row._replace(name=bag.name, image=image_path, digest=digest))
            unmatched.pop(row, None)
    return [row._asdict() for row in dict.fromkeys([*rows, *unmatched])]

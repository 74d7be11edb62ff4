"""What there is to review: suspect labels, bags to label next, unfamiliar ones, and the corrections made so far."""

from typing import Any, NamedTuple

from mmil.data.corrections import Matcher
from mmil.evaluation.suspects import Suspect, suspects
from mmil.evaluation.uncertain import uncertain
from mmil.stores.predictions import strangest_first
from mmil.stores.reading import Store

_FEWEST, _MOST = 24, 1000  # in a ranking, of which `dump` gives all


class Entry(NamedTuple):
    """A bag in a list, why it is there, and any other bag that this is about."""

    bag: int
    note: str
    twin: int | None = None


def review_lists(store: Store) -> dict[str, list[Entry]]:
    """Those that are not empty, by their names in the page's address."""
    ranked = suspects(store)
    likely = sum(each.score > 0.5 for each in ranked)
    lists = {
        "suspects": [_suspect(each) for each in ranked[: min(_MOST, max(_FEWEST, likely, len(ranked) // 10))]],
        "uncertain": [Entry(each.index, each.reason[0].upper() + each.reason[1:]) for each in uncertain(store)[:_MOST]],
        "unfamiliar": [Entry(bag, "Unlike anything in training") for bag in strangest_first(store)],
    }
    return {name: entries for name, entries in lists.items() if entries}


def _suspect(suspect: Suspect) -> Entry:
    note = f"{suspect.score:.0%} suspect: perhaps {suspect.suggested.replace(';', ', ')}"
    return Entry(suspect.index, note + ". A near-copy has another label" * (suspect.twin is not None), suspect.twin)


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

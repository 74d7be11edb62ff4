"""The boxes that a user hands to a fit, by --true-boxes or among the corrections. Only training bags keep theirs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mmil.data.catalog import Catalog, Image, TrueBox
from mmil.data.corrections import Correction, Matcher, class_named, is_corrections, read_corrections
from mmil.data.truth import with_truth
from mmil.errors import InputError, some
from mmil.messages import count, log
from mmil.sources.correcting import require_matches
from mmil.sources.selection import GivenBox, Training


class _Offered(NamedTuple):
    bag: int  # in the whole catalog
    image: int
    thing: TrueBox
    rejected: bool
    complete: bool


def check_true_boxes(path: Path, catalog: Catalog, columns: str | None) -> None:
    """Refuse what can be refused before the images have been read."""
    if not is_corrections(path):
        with_truth(catalog, path, None, columns)
    elif not any(row.box for row in read_corrections(path)):
        raise InputError(f"{path}: has no boxes; --corrections takes its labels")


def with_true_boxes(training: Training, path: Path | None, columns: str | None, can_learn: bool) -> Training:
    """The training bags with their boxes in `path` and in the corrections. An image's own corrections come first."""
    source, rows = training.source, [row for row in training.history.corrections if row.box]
    if not can_learn:
        if rows:
            log.warning(f"this model learns from labels alone, not from the corrections' {count(len(rows), 'box')}")
        return training
    offered = list(_in_file(path, training, columns)) if path else []
    offered += _in_corrections(rows, source.catalog)
    if not offered:
        return training
    position = {index: place for place, index in enumerate(training.indices.tolist())}
    rejected = {(each.bag, each.image, *each.thing[:2]) for each in offered if each.rejected}
    boxes, unused = defaultdict[int, dict[GivenBox, None]](dict), Counter[str]()
    for each in offered:
        if each.rejected or (each.bag, each.image, *each.thing[:2]) not in rejected:
            found = _given(each, training.catalog, position.get(each.bag))
            if isinstance(found, str):
                unused[found] += 1
            else:
                boxes[position[each.bag]][found] = None
    left_out = "; left out " + ", ".join(f"{n:,} {why}" for why, n in unused.most_common()) if unused else ""
    if path and not boxes:
        raise InputError(f"{path}: has no box to learn from{left_out}")
    training = replace(training, boxes={place: [*boxes[place]] for place in sorted(boxes)})
    kept = count(sum(map(len, boxes.values())), "box")
    log.info(f"learning from {kept} in {count(len(boxes), 'training bag')}{left_out}")
    return training


def _in_file(path: Path, training: Training, columns: str | None) -> Iterator[_Offered]:
    catalog = training.source.catalog
    if not is_corrections(path):
        for index, bag in enumerate(with_truth(catalog, path, None, columns).bags):
            for number, image in enumerate(bag.images):
                yield from (_Offered(index, number, thing, False, True) for thing in image.objects)
        return
    check_true_boxes(path, catalog, columns)
    if (rows := read_corrections(path)) != training.history.corrections:
        require_matches(path, rows, catalog, training.source.path)
        if changed := [row.name for row in rows if row.action == "changed"]:
            log.warning(f"{path}: also changes labels ({some(changed)}), which only --corrections applies")
        yield from _in_corrections([row for row in rows if row.box], catalog)


def _in_corrections(rows: Sequence[Correction], catalog: Catalog) -> Iterator[_Offered]:
    matcher = Matcher(rows)
    for index, bag in enumerate(catalog.bags if rows else ()):
        for number, image in enumerate(bag.images):
            for row in matcher.of_image(image):
                assert row.box
                yield _Offered(index, number, TrueBox(row.label, row.box, False), row.action == "rejected", False)


def _given(offered: _Offered, training: Catalog, position: int | None) -> GivenBox | str:
    """The box as the fit takes it, or why it cannot."""
    if position is None:
        return "on images that do not train"
    if (label := class_named(offered.thing.label, training.classes)) not in training.classes:
        return f"of {label}, which is no class"
    if training.labels[position, column := training.classes.index(label)] < 0 and not offered.rejected:
        return "of a class that the image's label lacks"
    if not (box := _within(offered.thing.box, training.bags[position].images[offered.image])):
        return "that lie outside their image"
    return GivenBox(offered.image, column, box, offered.rejected, offered.thing.difficult, offered.complete)


def _within(box: tuple[int, int, int, int], image: Image) -> tuple[int, int, int, int] | None:
    x0, y0, x1, y1 = (min(max(corner, 0), side) for corner, side in zip(box, image.size * 2, strict=True))
    return (x0, y0, x1, y1) if x0 < x1 and y0 < y1 else None

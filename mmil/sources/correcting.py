"""Apply a table of corrections to an open store, in memory. Every later fit and prediction inherits it."""

from collections import Counter
from pathlib import Path

from mmil.data.catalog import Catalog
from mmil.data.corrections import Correction, Matcher, read_corrections, with_corrected_labels
from mmil.errors import InputError, some
from mmil.messages import count, log
from mmil.stores.reading import Store


def correct(store: Store, table: Path | None) -> None:
    """Give the store's catalog the labels of `table`, or else those of the table that its upstream fit was given."""
    history, before = store.header.history, store.catalog
    if table:
        history.corrections = read_corrections(table)
        require_matches(table, history.corrections, before, store.path)
    store.catalog = with_corrected_labels(before, history.corrections)
    if table:
        describe_corrections(table, before, store.catalog)


def require_matches(table: Path, rows: tuple[Correction, ...], catalog: Catalog, source: Path) -> None:
    """Refuse a table that is about other images, and name the rows that are."""
    digests = {digest for bag in catalog.bags for digest in bag.digests()}
    by_name = Matcher(row for row in rows if not row.digest)
    named = {row for bag in catalog.bags for row in by_name.of_bag(bag)}
    lost = [row for row in rows if not (row.digest in digests if row.digest else row in named)]
    names = some([*dict.fromkeys(row.image or row.name or row.digest for row in lost)])
    if len(lost) == len(rows):
        raise InputError(
            f"{table}: none of its images ({names}) is in {source}, whose names are like {catalog.names[0]}"
        )
    if lost:
        log.warning(f"{table}: {count(len(lost), 'row')} not applied, since {source} lacks those very files ({names})")


def describe_corrections(table: Path, before: Catalog, after: Catalog) -> None:
    """Say what the table did, and what may be a slip of the keyboard."""
    done = Counter(bag.corrected for bag in after.bags)
    log.info(
        f"{table}: {count(done['changed'], 'label')} changed, {done['added']} added, {done['confirmed']} confirmed"
    )
    if new := after.classes[len(before.classes) :]:
        log.warning(f"{table}: brings labels that were no class before ({some(new, 8)}); check their spelling")
    several = (after.labels > 0).sum(axis=1) > 1
    if several.any() and (before.labels > 0).sum(axis=1).max() == 1:
        names = some(after.take(several.nonzero()[0]).names)
        log.warning(f"{table}: gives several classes to {names}, though no bag had more than one; check their rows")

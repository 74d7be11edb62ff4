"""Open the stores that a model is trained from as one source."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mmil.errors import InputError
from mmil.stores.reading import Store


@contextmanager
def open_stores(paths: list[Path], negative_label: str | None) -> Iterator[Store]:
    if len(paths) != 1:
        raise InputError("give one store, of features or of encodings")
    with Store(paths[0], "features", "encodings") as store:
        store.catalog = store.catalog.with_negative_label(negative_label, store.path)
        yield store

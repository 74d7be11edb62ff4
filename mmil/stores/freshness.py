"""Whether an existing output can stand for the work that a rerun would do."""

import json
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from mmil import __version__
from mmil.compute.digests import digest_of
from mmil.errors import InputError
from mmil.messages import log
from mmil.stores.contents import Header
from mmil.stores.reading import DamagedStoreError, Store


@contextmanager
def reusable_store(path: Path, header: Header) -> Iterator[Store | None]:
    """The store at `path`, if it has the kind and recipe of `header` and none of it is damaged."""
    with ExitStack() as stack:
        found = None
        try:
            store = stack.enter_context(Store(path, header.kind, shard_ok=True))
            if store.recipe == header.recipe:
                store.verify()
                found = store
        except DamagedStoreError:
            log.warning(f"{path}: is damaged, so it is being made again")
        except InputError:  # it is absent or empty
            pass
        yield found


def stamp(path: Path) -> list[int] | None:
    """A file's size and time, which show a change without reading it. None if it is absent."""
    with suppress(OSError):
        return [(status := path.stat()).st_size, status.st_mtime_ns]
    return None


def key_of(*facts: object) -> str:
    """A digest of mmil's version and of what an output depends on, for outputs that have no recipe."""

    def text(value: object) -> str:
        return str(value.resolve() if isinstance(value, Path) else value)

    return digest_of(json.dumps([__version__, *facts], default=text, sort_keys=True).encode())

"""`mmil merge`"""

import resource
from collections import Counter, defaultdict
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np

from mmil.data.catalog import Catalog, Shard
from mmil.engine.parts import Place, concatenate
from mmil.engine.per_bag import require_some, skipped_note
from mmil.engine.sharding import record_of, recorded_text
from mmil.errors import InputError, some
from mmil.features.backbones.settings import SHORTCUTS
from mmil.messages import count, log
from mmil.options import Help, Out, stage
from mmil.stores.compatibility import identity, require_made_alike
from mmil.stores.kinds import KINDS
from mmil.stores.outputs import claim, claim_text
from mmil.stores.reading import Store, is_hdf5

_BY_CLASS = ("codes/weights", "codes/bias", "codes/objective", "codes/classes")


@stage
def merge(
    shards: Annotated[list[Path], Help("All the outputs of one command's --shard, in any order.", metavar="SHARD...")],
    out: Out,
) -> Path:
    """Join shards into what the command would have written without --shard.

    Example: mmil merge shards/features.*.h5 -o features.h5
    """
    _allow_open_files(len(shards) + 100)
    with ExitStack() as stack:
        opened = _complete([(path, stack.enter_context(_open(path))) for path in shards])
        stores = list(opened.values())
        if (split_by := KINDS[stores[0].kind].split_by) == "classes":
            _merge_classes(stores, out)
            return out
        catalog, order = _whole_catalog(stores)
        require_some(shards[0], catalog)
        if split_by == "lines":
            _merge_tables(opened, order, out)
        else:
            with claim(out, stores[0].kind, shards) as output:
                if output.up_to_date(stores[0].header, catalog):
                    return out
                output.require_space(sum(path.stat().st_size for path in shards))
                places = [Place(stores[i].path, range(bag, bag + 1)) for i, bag in order]
                writer = concatenate(output, stores[0].header, catalog, places, opened.__getitem__)
                writer.finish(stores[0].header, catalog)
                output.publish(writer.path)
    log.info(f"{out}: {count(len(order), 'bag')} from {count(len(shards), 'shard')}{skipped_note(catalog.skipped)}")
    return out


def _allow_open_files(wanted: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))


def _open(path: Path) -> Store:
    if is_hdf5(path) or not path.is_file():
        return Store(path, shard_ok=True)
    if not record_of(path).exists():
        raise InputError(f"{path}: is no shard; `predict --shard` leaves {record_of(path).name} beside its table")
    return Store(record_of(path), shard_ok=True)


def _shard(path: Path, store: Store) -> Shard:
    if store.catalog.shard is None:
        raise InputError(f"{path}: is no shard, since it was made without --shard; leave it out")
    return store.catalog.shard


def _complete(given: list[tuple[Path, Store]]) -> dict[Path, Store]:
    """The shards in order, if they are all of one run, each once."""

    def run_of(path: Path, store: Store) -> str:
        return str((store.kind, identity(store.recipe), _shard(path, store)[1:]))

    runs = Counter(run_of(*each) for each in given)
    usual = max(given, key=lambda each: runs[run_of(*each)])
    by_number = defaultdict(list)
    for path, store in given:
        _require_same_run(path, store, *usual)
        by_number[_shard(path, store).number].append((path, store))
    of = _shard(*usual).of
    faults = [
        f"shard {number}/{of} is repeated ({some([path for path, _ in copies])})"
        for number, copies in by_number.items()
        if len(copies) > 1
    ][:5]
    if missing := [f"{number}/{of}" for number in range(of) if number not in by_number]:
        faults.append(f"missing shard{'s' * (len(missing) > 1)} {some(missing, 50)}")
    if faults:
        raise InputError(f"{some([path for path, _ in given])}: {'; '.join(faults)}")
    return dict(by_number[number][0] for number in range(of))


def _require_same_run(path: Path, store: Store, usual_path: Path, usual: Store) -> None:
    ours, theirs = _shard(path, store), _shard(usual_path, usual)
    foreign = f"{path} does not belong with {usual_path}"
    if store.kind != usual.kind or store.recipe.get("table") != usual.recipe.get("table"):
        raise InputError(f"{foreign}: it holds another kind of result; leave it out")
    if ours.of != theirs.of:
        raise InputError(f"{foreign}: it is one of {ours.of} shards, not of {theirs.of}; leave it out")
    require_made_alike(store, usual.recipe, usual_path, path)
    shortcuts = [[each.recipe.get("extract", {}).get(name) for name in SHORTCUTS] for each in (store, usual)]
    if store.kind == "features" and shortcuts[0] != shortcuts[1]:
        raise InputError(f"{foreign}: one was computed more exactly; give every shard the same --precision")
    # Nodes may each have read their own copy of the images, and one folder's images may change between shards.
    if ours.listing != theirs.listing or (ours.sample != theirs.sample and store.catalog.root != usual.catalog.root):
        raise InputError(f"{foreign}: it was cut from other bags or labels; if those changed, run every shard again")


def _whole_catalog(stores: list[Store]) -> tuple[Catalog, list[tuple[int, int]]]:
    """The catalog, and each of its bags' shard and row there."""
    catalogs = [store.catalog for store in stores]
    rows = [(i, row) for i, catalog in enumerate(catalogs) for row in range(len(catalog.bags))]
    bags = [bag for catalog in catalogs for bag in catalog.bags]
    order = np.argsort([bag.place for bag in bags])
    whole = replace(
        catalogs[0],
        bags=[bag._replace(place=-1) for bag in bags],
        labels=np.concatenate([catalog.labels for catalog in catalogs]),
        skipped=sorted(entry for catalog in catalogs for entry in catalog.skipped),
        shard=None,
    )
    return whole.take(order), [rows[i] for i in order]


def _merge_classes(stores: list[Store], out: Path) -> None:
    header, catalog = stores[0].header, replace(stores[0].catalog, shard=None)
    with claim(out, "codebook", [store.path for store in stores]) as output:
        if output.up_to_date(header, catalog):
            return
        parts = [store.header.learnt for store in stores if "codes/classes" in store.header.learnt]
        joined = {name: np.concatenate([part[name] for part in parts]) for name in _BY_CLASS}
        order = np.argsort([catalog.classes.index(name) for name in joined["codes/classes"]])
        for name, values in joined.items():
            header.learnt[name] = values.reshape(len(order), -1)[order].reshape(values.shape)
        output.write_store(header, catalog)
    log.info(f"{out}: {count(len(header.learnt['codes/weights']), 'code')} from {count(len(stores), 'shard')}")


def _merge_tables(records: dict[Path, Store], order: list[tuple[int, int]], out: Path) -> None:
    texts = [recorded_text(path, record.header) for path, record in records.items()]
    offsets = [record.header.learnt["table/offsets"] for record in records.values()]
    start = next(iter(records.values())).recipe["table"]["start"]
    with claim_text(out, start.encode(), records) as (_, file):
        file.write(texts[0][: offsets[0][0]])
        file.writelines(texts[i][offsets[i][bag] : offsets[i][bag + 1]] for i, bag in order)

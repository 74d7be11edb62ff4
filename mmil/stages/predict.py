"""`mmil predict`"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from functools import partial
from itertools import chain, compress
from pathlib import Path
from typing import Annotated, NamedTuple, Unpack

import numpy as np

from mmil.data.tables import table_bytes, table_lines
from mmil.engine.per_bag import Pass, write_store
from mmil.engine.sharding import write_record
from mmil.errors import InputError, some
from mmil.messages import count, log
from mmil.models.kinds import load
from mmil.models.model import Model
from mmil.models.options import MovedBackbone
from mmil.models.predictions import Predicted
from mmil.options import Device, Help, Jobs, Precision, ShardOption, stage
from mmil.reports.tables import BOX, BOX_COLUMNS, Rows, best_box_rows, instance_places, prediction_rows, score_columns
from mmil.sources.derived import Derived
from mmil.sources.keyword_options import KeywordOptions
from mmil.sources.selection import SplitTable
from mmil.stores.blocks import Block
from mmil.stores.contents import Header, Item
from mmil.stores.outputs import claim, claim_text
from mmil.stores.predictions import STORE_SUFFIXES, stored_rows, strangest_first
from mmil.stores.reading import Store


@stage
def predict(
    inputs: Annotated[list[Path], Help("Images, stores made as the model's were, or both.", metavar="DATA|STORE...")],
    out: Annotated[Path, Help("A table (.csv), or a store (.h5) that also holds every object.")],
    *,
    model: Annotated[Path, Help("A model from `train-classifier` or `run`.")],
    boxes: Annotated[Path | None, Help("Also write the best box of every class in every bag.")] = None,
    instances: Annotated[Path | None, Help("Also write each instance's evidence for each class.")] = None,
    words: Annotated[Path | None, Help("Also write each bag's keywords, as the model ranks them.")] = None,
    use_labels: Annotated[bool, Help("Find objects for each bag's own labels, as when pre-annotating.")] = False,
    held_out: Annotated[bool, Help("Score the model's training bags by the inner fits that left them out.")] = False,
    unfamiliar: Annotated[bool, Help("End the table with a column that is 1 for bags unlike any in training.")] = False,
    split: Annotated[Path | None, Help("Record this split in the store, in place of the model's.")] = None,
    backbone: MovedBackbone = None,
    device: Device = "auto",
    precision: Precision = "auto",
    shard: ShardOption = None,
    jobs: Jobs = None,
    **options: Unpack[KeywordOptions],
) -> Path:
    """Write each bag's labels, its score for each class and, in a store, its objects.

    Example: mmil predict new_photos --model model.h5 -o predictions.h5
    """
    loaded, to_store = (
        load(model, device=device, precision=precision, backbone=backbone),
        out.suffix.lower() in STORE_SUFFIXES,
    )
    scores = score_columns(loaded.classes)
    wanted: list[tuple[Path | None, list[str], list[str], _LinesOf]] = [
        (
            None if to_store else out,
            ["name", "label"],
            scores + ["unfamiliar"] * unfamiliar,
            partial(_predictions, marked=unfamiliar),
        ),
        (boxes, [*BOX_COLUMNS], [], _bag_by_bag(_own_boxes if use_labels else _boxes)),
        (instances, ["name", "instance", "image", *BOX], scores, _bag_by_bag(_instances)),
        (words, ["name", "keyword", "class", "score"], [], _bag_by_bag(_words)),
    ]
    tables = [_Table(path, fixed, more, rows) for path, fixed, more, rows in wanted if path]
    for table in tables:
        if table.path.suffix.lower() not in (".csv", ""):
            raise InputError(
                f"{table.path}: tables are CSV, so name it .csv; for other formats, -o FILE.h5 and `mmil export`"
            )
    if len({table.path.resolve() for table in tables}) < len(tables):
        raise InputError(f"{out}: each table needs a file of its own")
    if words and not loaded.inputs.takes_keywords:
        raise InputError(f"{model}: was trained without keywords, so it ranks no words")
    if unfamiliar and not loaded.novelty:
        raise InputError(
            f"{model}: keeps no training examples to tell --unfamiliar bags by; train it again, on features"
        )
    if use_labels and not (to_store or boxes):
        raise InputError(
            "--use-labels chooses objects, which this table has none of; add --boxes, or write a .h5 store"
        )
    if split and not to_store:
        raise InputError("--split is recorded in a store, for `evaluate` and `report`; write a .h5 store")
    if held_out and (lacking := loaded.settings["bags"] - len(loaded.held_out_scores.digest)):
        log.warning(f"{model}: has no held-out score for {count(lacking, 'training bag')}, which it scores itself")
    with loaded.inputs.opened(inputs, options, jobs, shard, shard_ok=True) as bags:
        can_locate, named = loaded.can_locate(bags.header.kind), loaded.inputs.takes_keywords
        if (boxes or instances or use_labels) and not can_locate:
            raise InputError(f"{model}: finds no boxes in {bags.path}; that takes features or images, and a MIL model")
        locate = can_locate and bool(to_store or boxes or instances)
        predicted = Predicted(
            loaded, bags, locate, use_labels=use_labels, held_out=held_out, details=bool(tables), maps=to_store
        )
        if split:
            predicted.record_split(SplitTable(split, options.get("columns")))
        if not tables:
            with Store(write_store(predicted, out, [*inputs, model], jobs, named, use_labels), shard_ok=True) as store:
                strange = store.array("bags/name")[strangest_first(store)].tolist()
        else:
            strange = _write_tables(predicted, loaded, tables, [*inputs, model], out if to_store else None, jobs)
    if strange:
        where = "`mmil dump --table unfamiliar` lists them" if to_store else "the column of --unfamiliar marks them"
        log.info(f"{out}: {count(len(strange), 'unfamiliar bag')}, unlike any in training ({some(strange)}); {where}")
    return out


_LinesOf = Callable[[Block, Model], list[bytes]]  # all the lines of each bag


class _Table(NamedTuple):
    path: Path
    columns: list[str]
    scores: list[str]
    lines: _LinesOf

    @property
    def header(self) -> bytes:
        return table_bytes([[*self.columns, *self.scores]])

    @property
    def start(self) -> bytes:
        """What tells this kind of table, whatever the classes."""
        return ",".join(self.columns).encode() + (b",score:" if self.scores else b"\n")


def _write_tables(
    predicted: Predicted, model: Model, tables: list[_Table], inputs: list[Path], store: Path | None, jobs: int | None
) -> list[str]:
    """Write the tables, and the store if one is wanted too, from one pass. Returns the unfamiliar bags' names."""

    def with_lines(block: Block) -> Block:
        """Each bag's lines of each table, one after the other, so that they are kept and resumed like any rows."""
        texts = [table.lines(block, model) for table in tables]
        lengths = np.array([[*map(len, each)] for each in texts]).T
        lines = {
            "instances/text": np.frombuffer(b"".join(chain.from_iterable(zip(*texts, strict=True))), np.uint8),
            "bags/lengths": lengths,
            "bags/marked": block.rows.get("bags/unfamiliar", np.zeros(len(lengths), np.int8)),
        }
        rows = lines | (stored_rows(block.rows) if store else {})
        return block._replace(rows=rows, sizes=block.sizes | {"instances": lengths.sum(axis=1)})

    recipe, labelled = predicted.header.recipe, predicted.use_labels
    wanted = {"columns": [table.columns + table.scores[len(model.classes) :] for table in tables], "store": bool(store)}
    header, strange = Header("predictions", recipe | {"tables": wanted}), []
    with ExitStack() as stack:
        whole = store and stack.enter_context(claim(store, "predictions", inputs))
        claimed = [stack.enter_context(claim_text(table.path, table.start, inputs)) for table in tables]
        lengths = [np.array([[file.write(table.header) for table, (_, file) in zip(tables, claimed, strict=True)]])]
        lined = Derived(predicted, header, lambda item: with_lines(Block.of(item)).rows, compute_block=with_lines)
        done = stack.enter_context(Pass(lined, claimed[0][0], jobs, True, labelled))
        writer = whole and whole.writer("predictions")
        for block, place in done.blocks():
            rows, sizes = (block if block.rows else done.reread(place))[1:3]
            rows = dict(rows)
            strange += [bag.name for bag in compress(block.bags, rows.pop("bags/marked").tolist())]
            lengths.append(rows.pop("bags/lengths"))
            owner = np.repeat(np.tile(np.arange(len(tables), dtype=np.int8), len(block.bags)), lengths[-1].ravel())
            for number, (_, file) in enumerate(claimed):
                file.write(rows["instances/text"][owner == number].data)
            if writer:
                writer.append(stored_rows(rows), sizes, len(block.bags))
        if whole and writer:
            writer.finish(predicted.header, done.catalog)
            whole.publish(writer.path)
    catalog = done.catalog
    settings = {name: value for name, value in recipe["predict"].items() if name not in ("keywords", "objects")}
    for table, its_lengths in zip(tables, np.concatenate(lengths).T, strict=True) if catalog.shard else ():
        write_record(
            table.path, {"predict": settings | {"columns": table.header.decode()}}, catalog, table.start, its_lengths
        )
    for entry in catalog.skipped:  # a table has no place for them
        log.warning(f"skipped {entry.name}: {entry.cause}")
    note = f"; skipped {count(len(catalog.skipped), 'image')}" if catalog.skipped else ""
    reused = f"{count(len(catalog.bags) - done.computed, 'bag')} reused, " * (len(catalog.bags) > done.computed)
    log.info(f"{store or tables[0].path}: {reused}predictions for {count(len(catalog.bags), 'bag')}{note}")
    return strange


def _predictions(block: Block, model: Model, marked: bool) -> list[bytes]:
    return table_lines(prediction_rows(block, model.catalog, *([block.rows["bags/unfamiliar"]] if marked else [])))


def _bag_by_bag(rows: Callable[[Item, Model], Iterable[Sequence[object]]]) -> _LinesOf:
    return lambda block, model: [table_bytes(rows(item, model)) for item in block.items()]


def _boxes(item: Item, model: Model) -> Rows:
    return best_box_rows(item, model.classes)


def _own_boxes(item: Item, model: Model) -> Rows:
    return compress(_boxes(item, model), item.rows["classes/present"])


def _words(item: Item, model: Model) -> Rows:
    for keyword, column, score in model.ranked_words(item.rows):
        yield item.bag.name, item.rows["keywords/word"][keyword], model.classes[column], score


def _instances(item: Item, _: Model) -> Rows:
    for i, (scores, place) in enumerate(zip(item.rows["instances/scores"], instance_places(item), strict=True)):
        yield item.bag.name, i, *place, *scores

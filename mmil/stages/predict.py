"""`mmil predict`"""

from collections.abc import Callable
from contextlib import ExitStack
from itertools import accumulate, compress
from pathlib import Path
from typing import Annotated, NamedTuple, Unpack

import numpy as np

from mmil.data.tables import table_bytes
from mmil.engine.per_bag import Pass
from mmil.engine.sharding import write_record
from mmil.errors import InputError
from mmil.features.backbones.extractor import Hardware
from mmil.messages import count, log
from mmil.models.model import Model
from mmil.models.words import ranked_words
from mmil.options import Device, Help, Jobs, Out, Precision, ShardOption, stage
from mmil.sources.derived import Derived
from mmil.sources.keyword_options import KeywordOptions
from mmil.stages.dump import BOX, Rows, places
from mmil.stores.contents import Arrays, Header, Item, Recipe, Source, digest_of_arrays
from mmil.stores.outputs import claim_text


@stage
def predict(
    inputs: Annotated[list[Path], Help("Images, or stores made as the model's were.", metavar="DATA|STORE...")],
    out: Out,
    *,
    model: Annotated[Path, Help("A model from `train-classifier` or `run`.")],
    boxes: Annotated[Path | None, Help("Also write the best box of every class in every bag.")] = None,
    instances: Annotated[Path | None, Help("Also write each instance's evidence for each class.")] = None,
    words: Annotated[Path | None, Help("Also write each bag's keywords, as the model ranks them.")] = None,
    device: Device = "auto",
    precision: Precision = "auto",
    shard: ShardOption = None,
    jobs: Jobs = None,
    **options: Unpack[KeywordOptions],
) -> Path:
    """Write each bag's label and its score for each class.

    Example: mmil predict new_photos --model model.h5 -o predictions.csv --boxes boxes.csv
    """
    loaded = Model.read(model, Hardware(device, precision))
    scores = [f"score:{name}" for name in loaded.classes]
    wanted = [
        (out, ["name", "label"], scores, _predictions),
        (boxes, ["name", "image", "class", "score", *BOX], [], _boxes),
        (instances, ["name", "instance", "image", *BOX], scores, _instances),
        (words, ["name", "keyword", "class", "score"], [], _words),
    ]
    tables = [_Table(path, fixed, more, rows) for path, fixed, more, rows in wanted if path]
    if len({table.path.resolve() for table in tables}) < len(tables):
        raise InputError(f"{out}: each table needs a file of its own")
    if words and "crawl-keywords" not in loaded.recipe:
        raise InputError(f"{model}: was trained without keywords, so it ranks no words")
    with (
        loaded.opened(inputs, options, jobs, shard) as bags,
        ExitStack() as stack,
    ):
        if (boxes or instances) and not loaded.can_locate(bags.header.kind):
            raise InputError(f"{model}: finds no boxes in {bags.path}; that takes features or images, and a MIL model")
        claimed = [stack.enter_context(claim_text(table.path, table.start, [*inputs, model])) for table in tables]
        lengths = [[file.write(table.header) for table, (_, file) in zip(tables, claimed, strict=True)]]
        lines = _as_lines(bags, loaded, tables, locate=bool(boxes or instances))
        done = stack.enter_context(Pass(lines, claimed[0][0], jobs, named=True))
        for item, place in done.bags():
            rows = item.rows or done.rows(place)
            lengths.append(rows["bags/lengths"][0].tolist())
            for (_, file), end, length in zip(claimed, accumulate(lengths[-1]), lengths[-1], strict=True):
                file.write(rows["instances/text"][end - length : end].data)
    catalog = done.catalog
    for table, its_lengths in zip(tables, zip(*lengths, strict=True), strict=True) if catalog.shard else ():
        write_record(table.path, {"predict": lines.header.recipe["predict"]}, catalog, table.start, its_lengths)
    for entry in catalog.skipped:  # a table has no place for them
        log.warning(f"skipped {entry.name}: {entry.cause}")
    note = f"; skipped {count(len(catalog.skipped), 'image')}" if catalog.skipped else ""
    reused = f"{count(len(catalog.bags) - done.computed, 'bag')} reused, " * (len(catalog.bags) > done.computed)
    log.info(f"{out}: {reused}predictions for {count(len(catalog.bags), 'bag')}{note}")
    return out


class _Table(NamedTuple):
    path: Path
    columns: list[str]
    scores: list[str]
    rows: Callable[[Item, Model], Rows]

    @property
    def header(self) -> bytes:
        return table_bytes([[*self.columns, *self.scores]])

    @property
    def start(self) -> bytes:
        """What tells this kind of table, whatever the classes."""
        return ",".join(self.columns).encode() + (b",score:" if self.scores else b"\n")


def _as_lines(bags: Source, model: Model, tables: list[_Table], locate: bool) -> Source:
    """Each bag's lines of each table, one after the other, so that they are kept and resumed like any rows."""

    def compute(item: Item) -> Arrays:
        texts = [table_bytes(table.rows(item, model)) for table in tables]
        return {
            "instances/text": np.frombuffer(b"".join(texts), np.uint8),
            "bags/lengths": np.array([[*map(len, texts)]]),
        }

    recipe: Recipe = {
        "predict": {"model": digest_of_arrays(model.learnt | {"classes": np.array(model.classes, object)})},
        "input": bags.header.recipe,
        "tables": {"columns": [table.columns for table in tables]},
    }
    return Derived(model.scored(bags, locate), Header("predictions", recipe), compute)


def _predictions(item: Item, model: Model) -> Rows:
    scores = item.rows["bags/scores"]
    yield item.bag.name, ";".join(compress(model.classes, model.decide(scores)[0])), *scores[0]


def _boxes(item: Item, model: Model) -> Rows:
    if "bags/boxes" not in item.rows:
        raise InputError(f"{item.bag.name}: its instances have no boxes; --instances gives their scores")
    for c, name in enumerate(model.classes):
        image = item.bag.images[item.rows["bags/image"][0, c]].path if item.bag.images else ""
        yield item.bag.name, image, name, item.rows["bags/scores"][0, c], *item.rows["bags/boxes"][0, c]


def _words(item: Item, model: Model) -> Rows:
    for keyword, column, score in ranked_words(item, model.classes, model.learnt):
        yield item.bag.name, item.rows["keywords/word"][keyword], model.classes[column], score


def _instances(item: Item, _: Model) -> Rows:
    for i, (scores, place) in enumerate(zip(item.rows["instances/scores"], places(item), strict=True)):
        yield item.bag.name, i, *place, *scores

"""`mmil predict`"""

from contextlib import ExitStack
from itertools import compress
from pathlib import Path
from typing import Annotated

from mmil.errors import InputError
from mmil.features.backbones.extractor import Hardware
from mmil.messages import count, log
from mmil.stages.dump import BOX, Rows, places
from mmil.stages.keyword_sources import Where
from mmil.stages.model import Model
from mmil.stages.parameters import Columns, Device, Help, Index, Jobs, KeywordSource, Out, Precision, stage
from mmil.stages.per_bag import each_bag, require_some
from mmil.stages.words import ranked_words
from mmil.stores.contents import Item
from mmil.stores.outputs import claim_table


@stage
def predict(
    inputs: Annotated[list[Path], Help("Images, or stores made as the model's were.", metavar="DATA|STORE...")],
    out: Out,
    *,
    model: Annotated[Path, Help("A model from `train-classifier` or `run`.")],
    boxes: Annotated[Path | None, Help("Also write the best box of every class in every bag.")] = None,
    instances: Annotated[Path | None, Help("Also write each instance's evidence for each class.")] = None,
    words: Annotated[Path | None, Help("Also write each bag's keywords, as the model ranks them.")] = None,
    source: KeywordSource = None,
    index: Index = None,
    columns: Columns = None,
    device: Device = "auto",
    precision: Precision = "auto",
    jobs: Jobs = None,
) -> Path:
    """Write each bag's label and its score for each class.

    Example: mmil predict new_photos --model model.h5 -o predictions.csv --boxes boxes.csv
    """
    loaded = Model.read(model)
    scores = [f"score:{name}" for name in loaded.classes]
    wanted = [
        (out, ["name", "label"], scores, _predictions),
        (boxes, ["name", "image", "class", "score", *BOX], [], _boxes),
        (instances, ["name", "instance", "image", *BOX], scores, _instances),
        (words, ["name", "keyword", "class", "score"], [], _words),
    ]
    paths = [path.resolve() for path, *_ in wanted if path]
    if len(set(paths)) < len(paths):
        raise InputError(f"{out}: each table needs a file of its own")
    if words and "crawl-keywords" not in loaded.recipe:
        raise InputError(f"{model}: was trained without keywords, so it ranks no words")
    with loaded.opened(inputs, Where(source, index), Hardware(device, precision), jobs) as bags, ExitStack() as stack:
        if (boxes or instances) and not loaded.can_locate(bags.header.kind):
            raise InputError(f"{model}: finds no boxes in {bags.path}; that takes features or images, and a MIL model")
        tables = [
            (stack.enter_context(claim_table(path, fixed, more, [*inputs, model])), rows)
            for path, fixed, more, rows in wanted
            if path
        ]
        scored = loaded.scored(bags, locate=bool(boxes or instances))
        skipped, done = list(bags.catalog.skipped), 0
        for _, item in each_bag(scored, range(len(bags.catalog.bags)), jobs, "predicting"):
            skipped += item.skipped
            done += bool(item.rows)
            for write, rows in tables if item.rows else ():
                write(rows(item, loaded))
        require_some(bags, done, skipped)
    for entry in skipped:  # a table has no place for them
        log.warning(f"skipped {entry.name}: {entry.cause}")
    note = f"; skipped {count(len(skipped), 'image')}" if skipped else ""
    log.info(f"{out}: predictions for {count(done, 'bag')}{note}")
    return out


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

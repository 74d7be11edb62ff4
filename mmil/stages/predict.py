"""`mmil predict`"""

from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import Annotated

from mmil.messages import count, log
from mmil.stages.model import Model
from mmil.stages.parameters import Help, Jobs, Out, stage
from mmil.stages.per_bag import each_bag, require_some
from mmil.stores.outputs import claim, publish_table


@stage
def predict(
    inputs: Annotated[list[Path], Help("Images, or a store made as the model's was.", metavar="DATA|STORE...")],
    out: Out,
    *,
    model: Annotated[Path, Help("A model from `train-classifier` or `run`.")],
    jobs: Jobs = None,
) -> Path:
    """Write each bag's label and its score for each class.

    Example: mmil predict new_photos --model model.h5 -o predictions.csv
    """
    loaded = Model(model)
    with loaded.scoring(inputs) as source, claim(out, "name,label,score:", [*inputs, model]) as output:
        skipped, scored = list(source.catalog.skipped), 0

        def rows() -> Iterator[Sequence[object]]:
            nonlocal scored
            yield "name", "label", *(f"score:{name}" for name in loaded.classes)
            for _, item in each_bag(source, range(len(source.catalog.bags)), jobs, "predicting"):
                skipped.extend(item.skipped)
                if item.rows:
                    scores, scored = item.rows["bags/scores"], scored + 1
                    yield item.bag.name, ";".join(compress(loaded.classes, loaded.decide(scores)[0])), *scores[0]
            require_some(source, scored, skipped)

        publish_table(output, rows())
    for entry in skipped:  # a table has no place for them
        log.warning(f"skipped {entry.name}: {entry.cause}")
    note = f"; skipped {count(len(skipped), 'image')}" if skipped else ""
    log.info(f"{out}: predictions for {count(scored, 'bag')}{note}")
    return out

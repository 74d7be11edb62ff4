"""`mmil set-thresholds`"""

import math
from pathlib import Path
from typing import Annotated

from mmil.errors import InputError, some
from mmil.features.backbones.extractor import Hardware
from mmil.models.kinds import model_in
from mmil.models.model import Model
from mmil.models.options import MinRecall
from mmil.options import Help, Out, stage
from mmil.stores.outputs import claim
from mmil.stores.reading import Store


@stage
def set_thresholds(
    model: Annotated[Path, Help("A model from `train-classifier` or `run`.")],
    out: Out,
    *,
    min_recall: MinRecall = None,
    thresholds: Annotated[
        str | None, Help("The least score of some classes; the others keep theirs.", metavar="CLASS=SCORE,...")
    ] = None,
) -> Path:
    """Write a model again with other thresholds, without training. `mmil info` shows a model's own.

    Example: mmil set-thresholds model.h5 --min-recall 0.98 -o strict.h5
    """
    if (min_recall is None) == (thresholds is None):
        raise InputError("give either --min-recall or --thresholds")
    with Store(model, "model") as store, claim(out, "model", [model]) as output:
        loaded = model_in(store, Hardware())
        changed = (
            loaded.with_min_recall(min_recall) if min_recall else loaded.with_thresholds(_values(thresholds, loaded))
        )
        if not output.up_to_date(changed.header, changed.catalog):
            output.write_store(changed.header, changed.catalog)
    changed.log_operating_points()
    return out


def _values(text: str | None, model: Model) -> dict[str, float]:
    values: dict[str, float] = {}
    name = ""
    for part in (text or "").split(","):
        name += part
        if "=" not in part:  # a comma within a class's name
            name += ","
            continue
        name, _, number = (each.strip() for each in name.rpartition("="))
        if name not in model.classes or name in values:
            raise InputError(f"--thresholds must name classes of the model ({some(model.classes, 8)}) once, not {name}")
        try:
            values[name] = float(number)
        except ValueError as error:
            raise InputError(f"--thresholds: {name} needs a number, not '{number}'") from error
        low, high = model.score_range
        if not (low <= values[name] <= high and math.isfinite(values[name])):
            raise InputError(f"--thresholds: this model's scores lie between {low:g} and {high:g}, unlike {number}")
        name = ""
    if name:
        raise InputError(f"--thresholds must be like {model.classes[0]}=0.2, not '{text}'")
    return values

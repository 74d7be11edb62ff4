"""What a large run will take in time and disk."""

import tempfile
import time
from pathlib import Path
from typing import NamedTuple, cast

from mmil.compute.threads import in_order
from mmil.data.catalog import Catalog
from mmil.data.options import DataOptions
from mmil.features.backbones.extractor import Hardware
from mmil.messages import description_log, quietly
from mmil.sources.features import extracted
from mmil.sources.files import open_data
from mmil.stores.contents import Recipe
from mmil.stores.narrowing import stored_bytes
from mmil.stores.reading import Store
from mmil.workflow.sample import write_sample
from mmil.workflow.steps import Step

DISK, MANY_IMAGES = 9.0, 20_000  # GB, and above how many images that is the limit. An update needs it twice
FORECAST_FROM = 2000  # images
PREDICTION_BYTES = 8000  # an image: its objects, heat map and appearance
_PROBED_BAGS = 12
_LISTING_BYTES = 2000  # what a store holds of an image beside its rows


class Forecast(NamedTuple):
    """The cost of one image's features."""

    seconds: float
    bytes: float

    @classmethod
    def of(cls, extraction: Step, catalog: Catalog) -> Forecast:
        """From a few bags, spread over the data set."""
        spread = range(0, len(catalog.bags), -(-len(catalog.bags) // _PROBED_BAGS))
        options, recipe = extraction.options, _recipe(extraction, catalog.take(spread[:3]).names)
        hardware = Hardware(**{name: options[name] for name in Hardware._fields if name in options})
        with (
            quietly(description_log),
            open_data(extraction.inputs[0], cast(DataOptions, options), None, "regions") as source,
        ):
            features, bags = extracted(source, recipe, hardware, {}), len(source.catalog.bags)
            features.read(0)  # loads the weights
            start = time.perf_counter()
            items = [*in_order(features.read, range(0, bags, spread.step), options.get("jobs"), 4, features.waiting)]
        images = max(1, sum(len(item.bag.images) for item in items))
        held = sum(stored_bytes(item.rows) for item in items)
        return cls((time.perf_counter() - start) / images, held / images + _LISTING_BYTES)


def _recipe(extraction: Step, names: list[str]) -> Recipe:
    """What the step's options come to, as `extract` itself tells by doing these bags."""
    with tempfile.TemporaryDirectory() as folder, quietly(), quietly(description_log):
        write_sample(((name, "", 1) for name in names), table := Path(folder, "few.csv"))
        with Store(
            extraction._replace(out=Path(folder, "few.h5"), options=extraction.options | {"only": table})()
        ) as few:
            return few.recipe


def duration(seconds: float) -> str:
    """
    >>> duration(20), duration(3000), duration(30000)
    ('1 minute', '50 minutes', '8.3 hours')
    """
    minutes = max(1, round(seconds / 60))
    return f"{seconds / 3600:.1f} hours" if minutes > 90 else f"{minutes} minute{'s' * (minutes > 1)}"

"""`mmil choose-scale`"""

import os
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Unpack

import numpy as np

from mmil.data.catalog import Catalog
from mmil.data.options import DataOptions
from mmil.data.splits import balanced_order
from mmil.engine.per_bag import write_store
from mmil.errors import InputError, UnreadableError
from mmil.features.backbones.extractor import Hardware
from mmil.features.backbones.settings import BACKBONE, CLOSE_SIZE, CLOSE_TILES, backbone_settings, closer_settings
from mmil.features.settings import descriptor_names
from mmil.images.pictures import Picture
from mmil.messages import count, log, quietly
from mmil.models.options import Resources
from mmil.models.scale import SAMPLE_BAGS, Trial
from mmil.options import MEMORY, Device, Help, Jobs, NegativeLabel, Out, Precision, Seed, Split, stage
from mmil.sources.decoding_options import Channels, Frames, ValueRange, decoding_after, with_decoding
from mmil.sources.features import extracted
from mmil.sources.files import Files, open_data
from mmil.sources.selection import SplitTable, training_bags
from mmil.sources.splitting import DrawingOptions, foreseen_split
from mmil.stores.compatibility import identity
from mmil.stores.contents import Header
from mmil.stores.outputs import Output, claim
from mmil.stores.reading import Store

_FEWEST_BAGS = 30
_SMALLEST_SIDE = 200  # pixels: the usual scale enlarges smaller images more than twice already


class _Options(DataOptions, DrawingOptions, total=False):
    pass


@stage
def choose_scale(
    data: Annotated[Path, Help("Labelled images.", metavar="DATA")],
    out: Out,
    *,
    features: Annotated[str, Help("The backbone, as for `extract`.")] = BACKBONE,
    split: Split = None,
    keep_for: Annotated[Path | None, Help("Keep the sample's features for the `extract` that writes this.")] = None,
    value_range: ValueRange = None,
    channels: Channels = None,
    frames: Frames = None,
    negative_label: NegativeLabel = None,
    seed: Seed = 0,
    device: Device = "auto",
    precision: Precision = "auto",
    jobs: Jobs = None,
    **options: Unpack[_Options],
) -> Path:
    """Find out on a sample of the training images whether small objects need a closer look, for `extract --like`.

    Example: mmil choose-scale photos -o scale.h5
    """
    if descriptor_names(features):
        raise InputError("paper features have patches of several sizes already; --features must name a backbone")
    with open_data(data, options, negative_label) as source, claim(out, "scale", [data, split]) as output:
        assert isinstance(source, Files)
        table = SplitTable(split, options.get("columns")) if split else None
        train = np.flatnonzero(
            source.catalog.labelled & (foreseen_split(source.catalog, data, table, options, seed)[0] == "train")
        )
        decoding = decoding_after(source, {"value_range": value_range, "channels": channels, "frames": frames})
        usual = with_decoding(backbone_settings(features, None, 1, crop=False), decoding)
        asked = {"usual": usual, "classes": source.catalog.classes, "seed": seed}
        if _still_holds(out, asked, source, min(SAMPLE_BAGS, len(train))):
            log.info(f"{out}: up to date")
            return out
        order = balanced_order(source.catalog.labels[train], np.random.default_rng(seed))
        sample = source.catalog.take(np.sort(train[list(islice(order, SAMPLE_BAGS))]))
        source.catalog = replace(sample, bags=[bag._replace(split="") for bag in sample.bags], skipped=[])
        chosen, reason = _chosen(
            source, usual, output, keep_for, seed, Resources(Hardware(device, precision), MEMORY, jobs)
        )
        seen = replace(source.catalog, bags=[source.identify(index) for index in range(len(sample.bags))])
        output.write_store(Header("scale", {"choose-scale": asked, "extract": chosen}), seen)
    log.info(f"{out}: {reason}")
    return out


def _still_holds(out: Path, asked: dict[str, Any], source: Files, wanted: int) -> bool:
    """A choice stands while its images are half of what a new sample would be, so a few more redo no extraction."""
    with suppress(InputError), Store(out, "scale") as store:
        store.verify()
        if (
            identity(store.recipe["choose-scale"]) == identity(asked)
            and store.recipe["extract"]["backbone"] == asked["usual"]["backbone"]
        ):
            seen = {bag.name: bag.digest for bag in store.catalog.bags}
            same = [
                source.identify(i).digest == seen[name] for i, name in enumerate(source.catalog.names) if name in seen
            ]
            return 2 * sum(same) >= wanted
    return False


def _chosen(
    sample: Files, usual: dict[str, Any], output: Output, keep_for: Path | None, seed: int, resources: Resources
) -> tuple[dict[str, Any], str]:
    """The settings, and why."""
    closer, bags = closer_settings(usual), len(sample.catalog.bags)
    keeping = f"keeping --size {usual['size']}"
    if closer is None:
        return usual, f"{keeping}, the only one that the backbone knows"
    if bags < _FEWEST_BAGS or _typical_side(sample.catalog) < _SMALLEST_SIDE:
        return usual, f"{keeping}: the training images are too few or too small to try another"

    def tried(settings: dict[str, Any]) -> tuple[Trial, Path]:
        with quietly():
            features = extracted(sample, {"extract": settings}, resources.hardware, {})
            with Store(path := write_store(features, output.temporary(), [], resources.jobs)) as store:
                return Trial.of(training_bags(store, None), seed, resources), path

    chosen, (trial, path) = usual, tried(usual)
    found = f"on {count(bags, 'training bag')}, objects are {trial.thickness:.0%} of an image across"
    found += f", and held-out mAP is {100 * trial.precision:.0f}"
    if trial.might_gain:
        other, its_path = tried(closer)
        found += f" (from closer: {100 * other.precision:.0f})"
        if trial.is_beaten_by(other):
            chosen, path = closer, its_path
    if keep_for:
        with claim(keep_for, "features", []) as later:
            os.replace(path, later.temporary().with_suffix(".h5"))
    options = f"--size {CLOSE_SIZE} --tiles {CLOSE_TILES}{' --mid-layers' * ('layers' in closer)}"
    return chosen, f"{keeping if chosen is usual else f'looking closer, as by {options}'}: {found}"


def _typical_side(catalog: Catalog) -> float:
    sides = []
    for bag in catalog.bags[:: 1 + len(catalog.bags) // 20]:
        with suppress(UnreadableError):
            sides.append(np.sqrt(np.prod(Picture.of(Path(catalog.root, bag.images[0].path)).size)))
    return float(np.median(sides or [0]))

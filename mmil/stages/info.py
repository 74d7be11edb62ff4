"""`mmil info`"""

from pathlib import Path
from typing import Annotated, Any, Unpack

from mmil.data.datasets import read_data
from mmil.data.options import DataOptions
from mmil.data.summary import summarise
from mmil.errors import InputError
from mmil.options import Help, NegativeLabel, stage
from mmil.stores.catalogs import read_shard
from mmil.stores.reading import Store, is_hdf5


@stage
def info(
    store: Annotated[Path, Help("Any store, or DATA.", metavar="STORE|DATA")],
    *,
    negative_label: NegativeLabel = None,
    **options: Unpack[DataOptions],
) -> dict[str, Any]:
    """Say what a store holds and how it was made, or what DATA is taken to be.

    Example: mmil info features.h5
    """
    if not is_hdf5(store) and store.suffix != ".h5":
        return summarise(read_data(store, options).with_negative_label(negative_label, store))
    if negative_label:
        raise InputError(f"{store}: is a store, but --negative-label is for reading DATA; leave it out")
    with Store(store, shard_ok=True) as opened:
        shapes, labels = opened.shapes(), opened.array("bags/labels")
        return {
            "kind": opened.kind,
            "format_version": int(opened.attributes["format_version"]),
            "written_by": opened.attributes["written_by"],
            "root": opened.attributes["root"],
            **({"shard": str(shard)} if (shard := read_shard(opened.attributes)) else {}),
            "bags": len(labels),
            "unlabelled": int((~labels.any(axis=1)).sum()),
            "images": shapes["images/path"][0][0],
            "instances": int(opened.offsets["instances"][-1]),
            "skipped": shapes["skipped/name"][0][0],
            "classes": dict(zip(opened.array("classes"), (labels > 0).sum(axis=0).tolist(), strict=True)),
            "negative_label": opened.attributes["negative_label"],
            **(_decisions(opened) if opened.kind == "model" else {}),
            "recipe": opened.recipe,
            "datasets": {name: {"shape": list(shape), "type": kind} for name, (shape, kind) in shapes.items()},
        }


def _decisions(store: Store) -> dict[str, Any]:
    from mmil.features.backbones.extractor import Hardware
    from mmil.models.kinds import model_in

    return {"thresholds": model_in(store, Hardware()).operating_points()}

"""`mmil info`"""

from pathlib import Path
from typing import Annotated, Any

from mmil.options import Help, stage
from mmil.stores.catalogs import read_shard
from mmil.stores.reading import Store


@stage
def info(store: Annotated[Path, Help("Any store.")]) -> dict[str, Any]:
    """Say what a store holds and how it was made.

    Example: mmil info features.h5
    """
    with Store(store) as opened:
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
            "recipe": opened.recipe,
            "datasets": {name: {"shape": list(shape), "type": kind} for name, (shape, kind) in shapes.items()},
        }

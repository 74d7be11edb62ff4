"""`mmil demo`"""

from pathlib import Path
from typing import Annotated, Any

from mmil.messages import log
from mmil.options import Help, Jobs, stage
from mmil.stages.run import Folder, run

# Patches are smaller than the things, so that masks can follow them. The rest halves the time, and costs little here.
_SETTINGS: dict[str, Any] = {"features": "hog,lbp,lab", "patch_sizes": "32,48,64"}
_SETTINGS |= {"clusters": 12, "iterations": 3, "portion": 0.5, "tolerance": 0.05}


@stage
def demo(
    out: Folder = Path("mmil-demo"),
    *,
    per_class: Annotated[int, Help("Pictures to make of each class.", least=3, most=10_000)] = 50,
    jobs: Jobs = None,
) -> dict[str, Any]:
    """Run the whole chain on built-in pictures; needs no download.

    Example: mmil demo -o mmil-demo
    """
    from mmil.data.samples import EMPTY, write_samples

    pictures, truth = out / "demo-pictures", out / "demo-objects.json"
    mislabelled = write_samples(pictures, truth, per_class)
    log.info(f"{pictures}: mmil learns from the folders' names alone; the outlines in {truth.name} only score it")
    figures = run(pictures, out, negative_label=EMPTY, truth=truth, jobs=jobs, **_SETTINGS)
    if mislabelled:
        log.info(f"{mislabelled} pictures are in the wrong folder on purpose: see the report's suspect labels")
    return figures

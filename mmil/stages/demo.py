"""`mmil demo`"""

from pathlib import Path
from typing import Annotated, Any

from mmil.messages import log
from mmil.options import Help, Jobs, stage
from mmil.stages.run import Folder, run


@stage
def demo(
    out: Folder = Path("mmil-demo"),
    *,
    per_class: Annotated[int, Help("Pictures to make of each class.", least=3, most=10_000)] = 80,
    jobs: Jobs = None,
) -> dict[str, Any]:
    """Run the whole chain on built-in pictures; needs no download.

    Example: mmil demo -o mmil-demo
    """
    from mmil.data.samples import sample_pictures

    pictures = out / "demo-pictures"
    for number, (label, picture) in enumerate(sample_pictures(per_class, seed=0)):
        path = pictures / label / f"{number % per_class:04}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        picture.save(path, quality=90)
    log.info(f"{pictures}: each picture shows the thing that its folder names, somewhere among clutter")
    return run(pictures, out, features="paper", jobs=jobs)

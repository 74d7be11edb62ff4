"""`mmil export`"""

from pathlib import Path
from typing import Annotated, Unpack

from mmil.errors import InputError
from mmil.exports.findings import ExportOptions, Findings
from mmil.exports.formats import FORMATS
from mmil.messages import count, log, size
from mmil.models.options import MovedBackbone
from mmil.options import Help, changed_options, flag, stage
from mmil.stores.reading import Store

_NAMES = ", ".join([*FORMATS, "onnx"])


@stage
def export(
    store: Annotated[Path, Help("A store of predictions, pairs or regions; for onnx, a model.")],
    out: Annotated[Path, Help("The file to write, for coco, megadetector and onnx; the folder, for the others.")],
    *,
    format: Annotated[str, Help(f"One of {_NAMES}.", metavar="NAME")],
    backbone: MovedBackbone = None,
    **options: Unpack[ExportOptions],
) -> Path:
    """Write files for other tools: masks, COCO, YOLO, Label Studio, MegaDetector, QuPath, pictures or ONNX.

    Example: mmil export predictions.h5 --format coco -o objects.json
    """
    if not (chosen := FORMATS.get(format)) and format != "onnx":
        raise InputError(f"--format must be one of {_NAMES}, not {format}")
    taken = [*chosen.options, *["least_score"] * chosen.of_objects] if chosen else ["backbone"]
    for name in changed_options({"backbone": backbone, **options}, [export]):
        if name not in taken:
            raise InputError(f"{flag(name)} has no effect on --format {format}; leave it out")
    if not chosen:
        from mmil.exports import onnx

        with Store(store, "model") as opened:
            onnx.write(opened, out, backbone)
        log.info(f"{out}: onnx, {size(out.stat().st_size)}")
        return out
    with Store(store, *chosen.kinds) as opened:
        findings, split = Findings(opened, options), options.get("split")
        if chosen.of_objects:
            findings.require_objects()
        chosen.write(findings, out, format, [store, findings.root, *([split] if split else [])])
    all_of_them, unit = (findings.places, "image") if chosen.of_objects else (findings.catalog.bags, "slide")
    what = count(len(all_of_them) - len(findings.passed_over), unit)
    skipped = len(findings.passed_over) + len(findings.catalog.skipped)
    if findings.unfamiliar is not None and (marked := int(findings.unfamiliar.sum())):
        what += f"; {count(marked, 'unfamiliar bag')}, which `mmil dump --table unfamiliar` lists"
    log.info(f"{out}: {format} for {what}" + f"; skipped {count(skipped, 'file')}" * bool(skipped))
    return out

"""`mmil export`"""

from pathlib import Path
from typing import Annotated, Unpack

from mmil.errors import InputError
from mmil.exports.findings import ExportOptions, Findings
from mmil.exports.formats import FORMATS
from mmil.messages import count, log
from mmil.options import Help, changed_options, flag, stage
from mmil.stores.reading import Store


@stage
def export(
    store: Annotated[Path, Help("A store of predictions, pairs or regions.")],
    out: Annotated[Path, Help("The file to write, for coco and megadetector; the folder, for the others.")],
    *,
    format: Annotated[str, Help(f"One of {', '.join(FORMATS)}.", metavar="NAME")],
    **options: Unpack[ExportOptions],
) -> Path:
    """Write files for other tools: masks, COCO, YOLO, Label Studio, MegaDetector, QuPath or pictures.

    Example: mmil export predictions.h5 --format coco -o objects.json
    """
    if format not in FORMATS:
        raise InputError(f"--format must be one of {', '.join(FORMATS)}, not {format}")
    chosen = FORMATS[format]
    for name in changed_options(options, [export]):
        if name not in chosen.options and not (name == "least_score" and chosen.of_objects):
            raise InputError(f"{flag(name)} has no effect on --format {format}; leave it out")
    with Store(store, *chosen.kinds) as opened:
        findings, split = Findings(opened, options), options.get("split")
        if chosen.of_objects:
            findings.require_objects()
        chosen.write(findings, out, format, [store, findings.root, *([split] if split else [])])
    all_of_them, unit = (findings.places, "image") if chosen.of_objects else (findings.catalog.bags, "slide")
    what = count(len(all_of_them) - len(findings.passed_over), unit)
    skipped = len(findings.passed_over) + len(findings.catalog.skipped)
    log.info(f"{out}: {format} for {what}" + f"; skipped {count(skipped, 'file')}" * bool(skipped))
    return out

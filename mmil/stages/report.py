"""`mmil report`"""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Literal

from mmil import __version__
from mmil.compute.digests import digest_of
from mmil.data.truth import with_truth
from mmil.errors import InputError
from mmil.features.backbones.extractor import Hardware
from mmil.messages import log, size
from mmil.models.options import refuse_options
from mmil.options import Columns, Device, Help, Jobs, Out, Precision, TrueMasks, TrueObjects, stage
from mmil.reports import REPORT_START
from mmil.stores.outputs import claim
from mmil.stores.reading import Store

_SIGNATURES = {"png": b"\x89PNG", "svg": b"<?xml"}


@stage
def report(
    stores: Annotated[list[Path], Help("Any stores; the page shows what they allow.", metavar="STORE...")],
    out: Out,
    *,
    images: Annotated[Path | None, Help("Where the images are now, if they have moved.", metavar="ROOT")] = None,
    truth: TrueObjects = None,
    truth_masks: TrueMasks = None,
    columns: Columns = None,
    figures: Annotated[Path | None, Help("Also save each plot in this folder.", metavar="DIR")] = None,
    figure_format: Annotated[Literal["png", "svg"] | None, Help("The format of those plots. Default: png.")] = None,
    device: Device = "auto",
    precision: Precision = "auto",
    jobs: Jobs = None,
) -> Path:
    """Write one page on which to check a model and correct its labels and boxes. It opens offline.

    Example: mmil report predictions.h5 -o report.html
    """
    if images and not images.is_dir():
        raise InputError(f"{images}: no such folder")
    if out.suffix.lower() not in (".html", ".htm", ""):
        raise InputError(f"{out}: a report is a web page, so name it .html; --figures saves its plots")
    if figure_format and not figures:
        raise InputError("--figure-format is for the plots that --figures saves; add --figures DIR")
    if columns and not truth:
        raise InputError("--columns names the columns of --truth; give that table, or leave it out")
    figure_format = figure_format or "png"
    with ExitStack() as stack:
        opened = [stack.enter_context(Store(path)) for path in dict.fromkeys(stores)]
        if not any(store.kind == "model" for store in opened):
            refuse_options({"device": device != "auto", "precision": precision != "auto"}, "is for running a model")
        output = stack.enter_context(claim(out, REPORT_START.encode(), [*stores, truth]))
        for store in opened if images else ():
            store.catalog.root = str(images)
        if truth or truth_masks:
            for store in _scored(opened):
                store.catalog = with_truth(store.catalog, truth, truth_masks, columns)
        first_line = f"{REPORT_START}{_fingerprint(opened, out)} -->\n"
        if not figures and output.up_to_date_if_it_starts(first_line.encode()):
            return out
        from mmil.reports.content import content_of
        from mmil.reports.page import render
        from mmil.reports.sections.materials import Materials

        materials = Materials(jobs)
        content = content_of(opened, out, Hardware(device, precision), materials)
        # A page that lacks images is never taken as up to date, since they may come back.
        output.write_bytes(render(f"{REPORT_START}-->\n" if materials.missing else first_line, content).encode())
        for name in materials.figures if figures else ():
            with claim(Path(figures or "", f"{name}.{figure_format}"), _SIGNATURES[figure_format], stores) as file:
                file.write_bytes(materials.rendered(name, figure_format))
    for notice in materials.notices:
        log.info(notice)
    log.info(f"{out}: {size(out.stat().st_size)}; open it in a browser")
    return out


def _scored(stores: list[Store]) -> list[Store]:
    """Those whose images the page scores: predictions, or else the features that a model is run on."""
    for kinds in (("predictions", "sweep"), ("features",)):
        if found := [store for store in stores if store.kind in kinds and store.catalog.paths]:
            return found
    raise InputError("--truth and --truth-masks score objects; give predictions, or a model and its features")


def _fingerprint(stores: list[Store], out: Path) -> str:
    """The page links to the images from where it lies, so that counts too."""
    facts = [
        (str(s.path), s.recipe, s.catalog.fingerprint(), s.catalog.root, s.path.stat().st_mtime_ns) for s in stores
    ]
    truth = [(image.objects, image.masks) for store in stores for bag in store.catalog.bags for image in bag.images]
    return digest_of(json.dumps([__version__, facts, truth, str(out.resolve().parent)]).encode())

"""`mmil report`"""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from mmil import __version__
from mmil.codebooks.options import has_g_codes
from mmil.compute.digests import digest_of
from mmil.errors import InputError, some
from mmil.features.backbones.extractor import Hardware
from mmil.messages import count, log, size
from mmil.models.kinds import model_in
from mmil.models.options import refuse_options
from mmil.options import Device, Help, Jobs, Out, Precision, stage
from mmil.reports import REPORT_START
from mmil.stores.compatibility import made_alike
from mmil.stores.kinds import KINDS_WITH_BAGS
from mmil.stores.outputs import claim
from mmil.stores.reading import Store

if TYPE_CHECKING:
    from mmil.reports.sections.materials import Materials

_SIGNATURES = {"png": b"\x89PNG", "svg": b"<?xml"}
_PHOTOS = 140  # of evidence, over all models


@stage
def report(
    stores: Annotated[list[Path], Help("Any stores; the page shows what they allow.", metavar="STORE...")],
    out: Out,
    *,
    images: Annotated[Path | None, Help("Where the images are now, if they have moved.", metavar="ROOT")] = None,
    figures: Annotated[Path | None, Help("Also save each plot in this folder.", metavar="DIR")] = None,
    figure_format: Annotated[Literal["png", "svg"] | None, Help("The format of those plots. Default: png.")] = None,
    device: Device = "auto",
    precision: Precision = "auto",
    jobs: Jobs = None,
) -> Path:
    """Write one page that shows the data, the scores and what was learnt. It opens offline.

    Example: mmil report features.h5 model.h5 predictions.h5 -o report.html
    """
    if images and not images.is_dir():
        raise InputError(f"{images}: no such folder")
    if out.suffix.lower() not in (".html", ".htm", ""):
        raise InputError(f"{out}: a report is a web page, so name it .html; --figures saves its plots")
    if figure_format and not figures:
        raise InputError("--figure-format is for the plots that --figures saves; add --figures DIR")
    figure_format = figure_format or "png"
    with ExitStack() as stack:
        opened = [stack.enter_context(Store(path)) for path in dict.fromkeys(stores)]
        if not any(store.kind == "model" for store in opened):
            refuse_options({"device": device != "auto", "precision": precision != "auto"}, "is for running a model")
        output = stack.enter_context(claim(out, REPORT_START.encode(), stores))
        for store in opened if images else ():
            store.catalog.root = str(images)
        first_line = f"{REPORT_START}{_fingerprint(opened)} -->\n"
        if not figures and out.exists() and out.read_bytes().startswith(first_line.encode()):
            log.info(f"{out}: up to date")
            return out
        from mmil.reports import page, plots
        from mmil.reports.sections.materials import Materials

        materials = Materials(jobs)
        content = _content(opened, Hardware(device, precision), materials)
        # A page that lacks images is never taken as up to date, since they may come back.
        output.write_bytes(page.render(f"{REPORT_START}-->\n" if materials.missing else first_line, content).encode())
        for name, axes in materials.figures.items() if figures else ():
            with claim(Path(figures or "", f"{name}.{figure_format}"), _SIGNATURES[figure_format], stores) as file:
                file.write_bytes(plots.rendered(axes, figure_format))
    for notice in materials.notices:
        log.info(notice)
    log.info(f"{out}: {size(out.stat().st_size)}; open it in a browser")
    return out


def _fingerprint(stores: list[Store]) -> str:
    facts = [
        (str(s.path), s.recipe, s.catalog.fingerprint(), s.catalog.root, s.path.stat().st_mtime_ns) for s in stores
    ]
    return digest_of(json.dumps([__version__, facts]).encode())


def _content(stores: list[Store], hardware: Hardware, materials: "Materials") -> dict[str, Any]:
    from mmil.reports import plots
    from mmil.reports.sections.codes import codes_section
    from mmil.reports.sections.data import data_section
    from mmil.reports.sections.models import model_sections
    from mmil.reports.sections.pairs import pairs_section

    def of_kind(*kinds: str) -> list[Store]:
        return [store for kind in kinds for store in stores if store.kind == kind]

    data = next(iter(of_kind(*KINDS_WITH_BAGS)), None)
    models = [model_in(store, hardware) for store in of_kind("model")]
    sweeps = {}
    for store in of_kind("sweep"):
        columns = store.header.group("sweep")
        axes = plots.sweep(columns, "mean_class_accuracy" if "mean_class_accuracy" in columns else "map")
        sweeps[store.path.name] = materials.plot(store.path.stem, axes)
    codebooks = []
    for store in [store for store in of_kind("codebook", "model") if has_g_codes(store.recipe)][:1]:
        features = (each for each in of_kind("features") if made_alike(each, store.recipe))
        codebooks.append(codes_section(store, next(features, None), materials))
    content = {
        "title": Path(data.catalog.root).name if data else stores[0].path.name,
        "data": data and data_section(data, materials),
        "models": model_sections(models, stores, _PHOTOS, materials),
        "pairs": [group for store in of_kind("pairs")[:1] for group in pairs_section(store, materials)],
        "sweeps": sweeps,
        "codebooks": codebooks,
        "recipes": {str(store.path): store.recipe for store in stores},
    }
    if missing := sorted(materials.missing):
        gone = f"{count(len(missing), 'image')} could not be shown, being gone or changed ({some(missing)})."
        materials.notices.append(f"{gone} If they have moved, --images names their new root.")
    return content | {"notices": materials.notices}

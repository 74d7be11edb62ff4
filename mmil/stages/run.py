"""`mmil run`"""

from pathlib import Path
from typing import Annotated, Any

from mmil.errors import InputError
from mmil.features.backbones.settings import BACKBONE
from mmil.features.settings import descriptor_names
from mmil.stages import split as splitting
from mmil.stages.chain import FITTED, Route, choose_route, fit_chain
from mmil.stages.crawl_keywords import crawl_keywords
from mmil.stages.evaluate import evaluate
from mmil.stages.extract import extract
from mmil.stages.model import Model
from mmil.stages.pair_regions import pair_regions
from mmil.stages.parameters import Help, flag, given, options_for, passes_options_to, stage
from mmil.stages.propose import Data, Method, propose
from mmil.stages.report import report
from mmil.stages.selection import parts_of
from mmil.stages.tagger import noun_figures
from mmil.stores.reading import Store

Folder = Annotated[Path, Help("The folder for the results.", metavar="DIR")]


@stage
@passes_options_to(
    extract,
    *FITTED,
    splitting.split,
    propose,
    crawl_keywords,
    pair_regions,
    without=["codebook", "model", "save_model"],
)
def run(
    data: Data,
    out: Folder,
    *,
    route: Route = None,
    regions: Annotated[Method | None, Help("The method of `propose`. Default: a grid of patches or tokens.")] = None,
    **options: Any,
) -> dict[str, Any]:
    """Run the whole chain on your data and leave model.h5 and report.html. It redoes only what changed.

    Captioned images without labels give a tagger instead, whose classes are their nouns.

    Example: mmil run photos -o results
    """
    if out.resolve() == data.resolve():
        raise InputError(f"{out}: is the input folder; choose another output")
    chosen = choose_route(route, bool(descriptor_names(options.get("features", BACKBONE))), options)
    features = _features(data, out, regions, options)
    with Store(features) as store:
        unlabelled = not store.catalog.labelled.any()
        captioned = any(image.captions for bag in store.catalog.bags for image in bag.images)
    if unlabelled and (captioned or options.get("source")):
        return _tag(features, out, options)
    if unused := given(options, [crawl_keywords, pair_regions], but=[extract, *FITTED]):
        raise InputError(
            f"{flag(unused[0])} is for images without labels; `train-classifier` takes keywords beside labels"
        )
    options["split"] = _split(features, out, options)
    stores, model = fit_chain([features], out, chosen, options)
    figures = evaluate(stores, model=model, **options_for(evaluate, options))
    report([features, *stores, model], out / "report.html", **options_for(report, options))
    return figures


def _tag(features: Path, out: Path, options: dict[str, Any]) -> dict[str, Any]:
    """With no labels, learn the nouns of the images' text."""
    keywords = crawl_keywords(features, out / "keywords.h5", **options_for(crawl_keywords, options))
    pair_regions(
        features, keywords, out / "pairs.h5", save_model=out / "model.h5", **options_for(pair_regions, options)
    )
    report([features, out / "model.h5", out / "pairs.h5"], out / "report.html", **options_for(report, options))
    model = Model.read(out / "model.h5")
    return {"nouns": noun_figures(model.classes, model.learnt)}


def _features(data: Path, out: Path, regions: Method | None, options: dict[str, Any]) -> Path:
    if regions or given(options, [propose], but=[extract, *FITTED]):
        options = options | {"method": regions or "grid"}
        chosen = {name: value for name, value in options_for(propose, options).items() if value is not None}
        if regions == "segments" and descriptor_names(chosen.get("features", BACKBONE)):
            del chosen["features"]  # paper features have no tokens to group
        data = propose(data, out / "regions.h5", **chosen)
    return extract(data, out / "features.h5", **options_for(extract, options))


def _split(features: Path, out: Path, options: dict[str, Any]) -> Path | None:
    """The user's split, or None for the data set's own, or else a drawn one."""
    asked = given(options, [splitting.split], but=FITTED)
    if options.get("split"):
        if asked:
            raise InputError("give --split or the options that draw one, not both")
        return Path(options["split"])
    with Store(features) as store:
        parts = parts_of(store.catalog, features, None)
        own = parts is not None and (store.catalog.labelled & (parts == "test")).any()
    if own and not asked:
        return None
    return splitting.split(features, out / "split.csv", **options_for(splitting.split, options))

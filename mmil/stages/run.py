"""`mmil run`"""

from pathlib import Path
from typing import Annotated, Any, Literal, cast

from mmil.data.catalog import Catalog
from mmil.data.options import DataOptions
from mmil.errors import InputError
from mmil.features.backbones.settings import BACKBONE, locate_again
from mmil.features.hub import locate
from mmil.features.settings import descriptor_names
from mmil.keywords.vectors import vector_settings
from mmil.models.tagger import nouns_learnt
from mmil.options import Help, changed_options, flag, options_for, passes_options_to, stage
from mmil.sources.files import open_data
from mmil.sources.keyword_options import KeywordSource
from mmil.sources.keywords import search_settings
from mmil.sources.selection import parts_of
from mmil.stages import split as splitting
from mmil.stages.crawl_keywords import crawl_keywords
from mmil.stages.extract import extract
from mmil.stages.pair_regions import pair_regions
from mmil.stages.propose import Data, Method, propose
from mmil.stores.reading import is_hdf5
from mmil.workflow.routes import FITTED, Route, choose_route, fitting_steps
from mmil.workflow.sbatch import Slurm
from mmil.workflow.slurm import run_on_slurm
from mmil.workflow.steps import Step

Folder = Annotated[Path, Help("The folder for the results.", metavar="DIR")]


@stage
@passes_options_to(
    extract,
    *FITTED,
    splitting.split,
    propose,
    crawl_keywords,
    pair_regions,
    Slurm,
    without=["codebook", "model", "save_model", "shard"],
)
def run(
    data: Data,
    out: Folder,
    *,
    route: Route = None,
    regions: Annotated[Method | None, Help("The method of `propose`. Default: a grid of patches or tokens.")] = None,
    executor: Annotated[Literal["local", "slurm"], Help("slurm submits the stages as jobs.")] = "local",
    **options: Any,
) -> dict[str, Any]:
    """Run the whole chain on your data and leave model.h5 and report.html. It redoes only what changed.

    Captioned images without labels give a tagger instead, whose classes are their nouns.

    Example: mmil run photos -o results
    """
    if out.resolve() == data.resolve():
        raise InputError(f"{out}: is the input folder; choose another output")
    if executor == "local" and (unused := changed_options(options, [Slurm], but=[])):
        raise InputError(f"{flag(unused[0])} is for a cluster; add --executor slurm")
    paper = bool(descriptor_names(options.get("features", BACKBONE)))
    chosen = choose_route(route, paper, options)
    with open_data(data, cast(DataOptions, options), options.get("negative_label"), "regions") as source:
        catalog = source.catalog
    catalog.require_whole(data)
    captioned = any(image.captions for bag in catalog.bags for image in bag.images)
    tagging = not catalog.labelled.any() and bool(captioned or options.get("source"))
    calls = _features(data, out, regions, paper, options)
    calls += _tagger(out, options) if tagging else _classifier(data, catalog, out, chosen, options)
    if options.get("dry_run"):
        return dict(Step.of("crawl_keywords", data, out=out / "keywords.h5", options=options)())
    if executor == "local":
        return next(result for result in [call() for call in calls] if isinstance(result, dict))
    _fetch_weights(regions, paper, tagging, options)
    return run_on_slurm(calls, data, catalog, out, Slurm(**options_for(Slurm, options)), options.get("jobs"))


def _fetch_weights(regions: Method | None, paper: bool, tagging: bool, options: dict[str, Any]) -> None:
    """Before anything is submitted, since a compute node may have no network."""
    if not paper or regions == "segments":
        locate(BACKBONE if paper else options.get("features", BACKBONE))
    if tagging:
        vector_settings(options.get("word_vectors"))
        corpus = KeywordSource({"source": options.get("source")}).corpus
        if corpus and (paper or options.get("crop") or is_hdf5(corpus) or not corpus.exists()):
            locate_again(search_settings({}, corpus))


def _features(data: Path, out: Path, regions: Method | None, paper: bool, options: dict[str, Any]) -> list[Step]:
    calls = []
    if regions or changed_options(options, [propose], but=[extract, *FITTED]):
        chosen = {name: value for name, value in options.items() if value is not None} | {"method": regions or "grid"}
        if paper:
            del chosen["features"]  # they have no tokens to group
        calls.append(Step.of("propose", data, out=out / "regions.h5", options=chosen))
    return [*calls, Step.of("extract", calls[0].out if calls else data, out=out / "features.h5", options=options)]


def _tagger(out: Path, options: dict[str, Any]) -> list[Step]:
    """With no labels, learn the nouns of the images' text."""
    features, keywords, model, pairs = (out / f"{name}.h5" for name in ("features", "keywords", "model", "pairs"))
    return [
        Step.of("crawl_keywords", features, out=keywords, options=options),
        Step.of("pair_regions", features, keywords, out=pairs, options=options | {"save_model": model}),
        Step(nouns_learnt, (model,), None, {}),
        Step.of("report", [features, model, pairs], out=out / "report.html", options=options),
    ]


def _classifier(data: Path, catalog: Catalog, out: Path, route: str, options: dict[str, Any]) -> list[Step]:
    catalog.require_labels(data)
    if unused := changed_options(options, [crawl_keywords, pair_regions], but=[extract, *FITTED]):
        raise InputError(
            f"{flag(unused[0])} is for images without labels; `train-classifier` takes keywords beside labels"
        )
    features, calls = out / "features.h5", []
    if _draws_split(data, catalog, options):
        calls.append(Step.of("split", features, out=out / "split.csv", options=options))
        options = options | {"split": calls[0].out}
    calls += fitting_steps([features], out, route, options)
    stores, model = calls[-1].inputs[0], calls[-1].out
    return [
        *calls,
        Step.of("evaluate", stores, out=None, options=options | {"model": model}),
        Step.of("report", [features, *stores, model], out=out / "report.html", options=options),
    ]


def _draws_split(data: Path, catalog: Catalog, options: dict[str, Any]) -> bool:
    """Not if the user gave one, nor if the data set has its own and no other is asked for."""
    asked = changed_options(options, [splitting.split], but=FITTED)
    if options.get("split"):
        if asked:
            raise InputError("give --split or the options that draw one, not both")
        return False
    parts = parts_of(catalog, data, None)
    return bool(asked) or parts is None or not (catalog.labelled & (parts == "test")).any()

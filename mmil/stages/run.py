"""`mmil run`"""

from pathlib import Path
from typing import Annotated, Any

from mmil.errors import InputError
from mmil.features.backbones.settings import BACKBONE
from mmil.features.settings import descriptor_names
from mmil.stages import split as splitting
from mmil.stages.chain import FITTED, Route, choose_route, fit_chain
from mmil.stages.evaluate import evaluate
from mmil.stages.extract import extract
from mmil.stages.parameters import Help, given, options_for, passes_options_to, stage
from mmil.stages.propose import Data, Method, propose
from mmil.stages.selection import parts_of
from mmil.stores.reading import Store

Folder = Annotated[Path, Help("The folder for the results.", metavar="DIR")]


@stage
@passes_options_to(extract, *FITTED, splitting.split, propose, without=["codebook"])
def run(
    data: Data,
    out: Folder,
    *,
    route: Route = None,
    regions: Annotated[Method | None, Help("The method of `propose`. Default: a grid of patches or tokens.")] = None,
    **options: Any,
) -> dict[str, Any]:
    """Run the whole chain on your data and score it, redoing only what changed.

    Example: mmil run photos -o results
    """
    if out.resolve() == data.resolve():
        raise InputError(f"{out}: is the input folder; choose another output")
    chosen = choose_route(route, bool(descriptor_names(options.get("features", BACKBONE))), options)
    features = _features(data, out, regions, options)
    options["split"] = _split(features, out, options)
    store, model = fit_chain(features, out, chosen, options)
    return evaluate([store], model=model, **options_for(evaluate, options))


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

"""`mmil run`"""

from pathlib import Path
from typing import Annotated, Any, Literal

from mmil.errors import InputError
from mmil.stages import split as splitting
from mmil.stages.chain import FITTED, fit_chain
from mmil.stages.evaluate import evaluate
from mmil.stages.extract import extract
from mmil.stages.parameters import Help, options_for, options_of, passes_options_to, stage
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
    route: Annotated[Literal["codebook"], Help("codebook: G-codes and a linear SVM.")] = "codebook",
    regions: Annotated[Method | None, Help("The method of `propose`. Default: a grid.")] = None,
    **options: Any,
) -> dict[str, Any]:
    """Run the whole chain on your data and score it, redoing only what changed.

    Example: mmil run photos --features paper -o results
    """
    if out.resolve() == data.resolve():
        raise InputError(f"{out}: is the input folder; choose another output")
    features = _features(data, out, regions, options)
    options["split"] = _split(features, out, options)
    store, model = fit_chain(features, out, options)
    return evaluate([store], model=model, **options_for(evaluate, options))


def _changed(function: Any, options: dict[str, Any], shared_with: list[Any]) -> bool:
    """Whether an option that only `function` takes is away from its default."""
    own = options_of(function).keys() - {name for other in shared_with for name in options_of(other)}
    return any(
        options.get(name, options_of(function)[name].default) != options_of(function)[name].default for name in own
    )


def _features(data: Path, out: Path, regions: Method | None, options: dict[str, Any]) -> Path:
    if regions or _changed(propose, options, [extract, *FITTED]):
        options = options | {"method": regions or "grid"}
        given = {name: value for name, value in options_for(propose, options).items() if value is not None}
        data = propose(data, out / "regions.h5", **given)
    return extract(data, out / "features.h5", **options_for(extract, options))


def _split(features: Path, out: Path, options: dict[str, Any]) -> Path | None:
    """The user's split, or None for the data set's own, or else a drawn one."""
    asked = _changed(splitting.split, options, [*FITTED])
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

"""`mmil cross-validate`"""

import tempfile
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Annotated, Any, get_args

import numpy as np

from mmil.data import splits
from mmil.data.catalog import Catalog
from mmil.errors import InputError
from mmil.evaluation.names import FIGURES
from mmil.evaluation.outcome import Outcome
from mmil.evaluation.scoring import outcome_of, scored_test_bags
from mmil.features.backbones.extractor import Hardware
from mmil.messages import count, progress, quietly
from mmil.models.model import Model
from mmil.options import Help, PerClass, Seed, TestPerClass, passes_options_to, stage, whole_numbers
from mmil.sources.joining import open_stores
from mmil.sources.splitting import draw_split, write_split
from mmil.stages.learn_codebook import Method
from mmil.stores.contents import Arrays, Header
from mmil.stores.outputs import claim
from mmil.workflow.routes import FITTED, Route, chain_calls, choose_route

FOLDS = 5


@stage
@passes_options_to(*FITTED, without=["codebook", "split", "shard"])
def cross_validate(
    stores: Annotated[list[Path], Help("Features, keywords, or both.", metavar="STORE...")],
    *,
    folds: Annotated[int | None, Help(f"Stratified folds. Default: {FOLDS}.", least=2)] = None,
    per_class: PerClass = None,
    test_per_class: TestPerClass = None,
    repeats: Annotated[int, Help("Times to repeat it, each with the next seed.", least=1, most=1000)] = 1,
    route: Route = None,
    method: Annotated[str | None, Help(f"Codebooks to try: {','.join(get_args(Method))}.", metavar="NAME,...")] = None,
    words: Annotated[str | None, Help("Codebook sizes to try.", metavar="N,N,...")] = None,
    out: Annotated[Path | None, Help("Also keep the figures in a store, for `report`.")] = None,
    seed: Seed = 0,
    **options: Any,
) -> dict[str, Any]:
    """Fit and score on many splits, with every fitted stage refitted in each.

    Example: mmil cross-validate features.h5 --per-class 100 --repeats 5 --method mmdl,kmeans --words 165,330
    """
    if folds and per_class:
        raise InputError("give --folds or --per-class, not both")
    methods = [name.strip() for name in method.split(",")] if method else [None]
    if method and not set(methods) <= set(get_args(Method)):
        raise InputError(f"--method {method} is not among {','.join(get_args(Method))}")
    sizes = whole_numbers("words", words, 2, 8192) if words else [None]
    with open_stores(stores, options.get("negative_label")) as source:
        header, catalog = source.header, source.catalog
    catalog.require_whole(source.path)
    if header.kind == "encodings":
        raise InputError(f"{stores[0]}: its codebook has seen some of these bags; give the features instead")
    paper = "descriptors" in header.recipe.get("extract", {}) and len(stores) == 1
    chosen = choose_route(route or ("codebook" if method or words else None), paper, options)
    if chosen == "codebook" and "crawl-keywords" in header.recipe:
        raise InputError("keywords train the network; leave the codebook's options out")
    plan = [list(_splits(stores[0], catalog, folds, per_class, test_per_class, seed + r)) for r in range(repeats)]
    results = []
    with claim(out, "sweep", stores) if out else nullcontext() as output, tempfile.TemporaryDirectory() as folder:
        for name, size in product(methods, sizes):
            fitting = options | {key: value for key, value in (("method", name), ("words", size)) if value}
            results.append(_cross_validate(stores, catalog, plan, Path(folder), chosen, fitting, seed))
        if output:
            protocol = {
                "folds": len(plan[0]),
                "per_class": per_class,
                "repeats": repeats,
                "route": chosen,
                "seed": seed,
            }
            sweep = Header("sweep", header.recipe | {"cross-validate": protocol}, _arrays(results))
            output.write_store(sweep, replace(catalog.take([]), skipped=[], shard=None))
    return results[0] if len(results) == 1 else {"sweep": results}


def _splits(
    store: Path, catalog: Catalog, folds: int | None, per_class: int | None, test_per_class: int | None, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    rng, labelled = np.random.default_rng(seed), catalog.labelled
    if per_class or test_per_class or not labelled.any():
        yield draw_split(store, catalog, per_class, test_per_class, None, rng)
        return
    fold = np.full(len(labelled), -1)
    fold[labelled] = splits.folds(catalog.labels[labelled], splits.units(catalog)[labelled], folds or FOLDS, rng)
    if fold.max() + 1 < (folds or FOLDS):
        raise InputError(f"{store}: its classes and groups allow only {count(fold.max() + 1, 'fold')}; lower --folds")
    for number in range(fold.max() + 1):
        yield labelled & (fold != number), fold == number


def _cross_validate(
    stores: list[Path],
    catalog: Catalog,
    plan: list[list[tuple[np.ndarray, np.ndarray]]],
    folder: Path,
    route: str,
    options: dict[str, Any],
    seed: int,
) -> dict[str, Any]:
    outcomes: list[list[Outcome]] = [[] for _ in plan]
    hardware = Hardware(**{name: options[name] for name in Hardware._fields if name in options})
    fits = [(repeat, split) for repeat, splits_ in enumerate(plan) for split in splits_]
    for repeat, (train, test) in progress(fits, len(fits), "cross-validating", "fits"):
        with quietly():
            write_split(catalog, train, test, folder / "split.csv", stores[0])
            calls = chain_calls(stores, folder, route, options | {"split": folder / "split.csv", "seed": seed + repeat})
            model, inputs = Model.read([call() for call in calls][-1], hardware), calls[-1].inputs[0]
            items, _, source = scored_test_bags(model, inputs, None, False, {}, options.get("jobs"))
        outcomes[repeat].append(outcome_of(model, source, items, catalog.classes))
    # A repeat's folds are scored together, as a fold alone may lack a class.
    runs = [Outcome.pooled(repeat).figures() for repeat in outcomes]
    spread = runs if len(runs) > 1 else [outcome.figures() for outcome in outcomes[0]]
    result = _mean([{name: run[name] for name in (*FIGURES, "intervals", "classes") if name in run} for run in runs])
    values = {name: [each[name] for each in spread if name in each] for name in FIGURES if name in result}
    codes = model.recipe.get("learn-codebook")
    return {
        **({"method": codes["method"], "words": len(model.learnt["codes/weights"])} if codes else {}),
        "bags": sum(len(outcome.bags) for outcome in outcomes[0]),
        "skipped": len(catalog.skipped),
        "fits": len(fits),
        **result,
        "deviations": {name: float(np.std(each, ddof=1)) for name, each in values.items() if len(each) > 1},
        "runs": values,
    }


def _mean(values: list[Any]) -> Any:
    """Of numbers, lists of numbers, or dictionaries of those."""
    if isinstance(values[0], dict):
        return {name: _mean([each[name] for each in values if name in each]) for name in values[0]}
    mean = np.mean(values, axis=0).tolist()
    return round(mean) if isinstance(values[0], int) else mean


def _arrays(results: list[dict[str, Any]]) -> Arrays:
    arrays = {
        "sweep/method": np.array([result.get("method", "network") for result in results], object),
        "sweep/words": np.array([result.get("words", 0) for result in results]),
    }
    for name in (name for name in FIGURES if name in results[0]):
        arrays[f"sweep/{name}"] = np.array([result[name] for result in results])
        arrays[f"sweep/{name}_deviation"] = np.array([result["deviations"].get(name, np.nan) for result in results])
    return arrays

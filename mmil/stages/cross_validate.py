"""`mmil cross-validate`"""

import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from itertools import product
from pathlib import Path
from typing import Annotated, Any, get_args

import numpy as np

from mmil.codebooks.options import MMDL, Method, check_codebook_options
from mmil.compute.checkpoints import Checkpoint
from mmil.data import splits
from mmil.data.catalog import Catalog
from mmil.data.corrections import EDITS
from mmil.errors import InputError
from mmil.evaluation.names import FIGURES
from mmil.evaluation.out_of_fold import OutOfFold
from mmil.evaluation.outcome import Outcome
from mmil.evaluation.scoring import has_true_objects
from mmil.messages import count, progress, quietly
from mmil.models.fits import Fit
from mmil.models.kinds import choose_kind
from mmil.models.options import TrainsOn
from mmil.models.predictions import Predicted
from mmil.options import Help, PerClass, Seed, TestPerClass, passes_options_to, stage, whole_numbers
from mmil.sources.joining import open_stores
from mmil.sources.splitting import draw_split, write_split
from mmil.stores.contents import Arrays, Stored
from mmil.stores.outputs import claim
from mmil.stores.predictions import STORE_SUFFIXES
from mmil.workflow.routes import FITTED, Route, choose_route, fitting_steps

FOLDS = 5


@stage
@passes_options_to(*FITTED, without=["codebook", "split", "shard", "columns"])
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
    predictions: Annotated[
        Path | None, Help("Also keep the first repeat's out-of-fold predictions in a store.", metavar="FILE.h5")
    ] = None,
    seed: Seed = 0,
    **options: Any,
) -> dict[str, Any]:
    """Fit and score on many splits, with every fitted stage refitted in each.

    Example: mmil cross-validate features.h5 --folds 5
    """
    if folds and per_class:
        raise InputError("give --folds or --per-class, not both")
    methods = [name.strip() for name in method.split(",")] if method else [None]
    if method and not set(methods) <= set(get_args(Method)):
        raise InputError(f"--method {method} is not among {','.join(get_args(Method))}")
    sizes = whole_numbers("words", words, 2, 8192) if words else [None]
    with _opened(stores, options) as source, ExitStack() as stack:
        header, catalog = source.header, source.catalog
        if header.kind == "encodings":
            raise InputError(f"{stores[0]}: its codebook has seen some of these bags; give the features instead")
        if test_per_class and any(bag.corrected == "added" for bag in catalog.bags):
            raise InputError("bags that only --corrections labels must all train or test; leave --test-per-class out")
        paper = "descriptors" in header.recipe.get("extract", {}) and len(stores) == 1
        chosen = choose_route(route or ("codebook" if method or words else None), paper, options)
        if chosen == "codebook" and "crawl-keywords" in header.recipe:
            raise InputError("keywords train the network; leave the codebook's options out")
        trials = [_fitting_options(options, name, size, methods) for name, size in product(methods, sizes)]
        choose_kind(options, TrainsOn.of(header)._replace(encodings=chosen == "codebook"))
        if chosen == "network" and (method or words):
            raise InputError("--method and --words are for the codebook; leave --route out")
        if predictions and (len(trials) > 1 or predictions.suffix.lower() not in STORE_SUFFIXES):
            raise InputError(f"{predictions}: --predictions writes a .h5 store, for one --method and one --words")
        if predictions and out and predictions.resolve() == out.resolve():
            raise InputError(f"{out}: the figures and the predictions need a file each")
        plan = [list(_splits(stores[0], catalog, folds, per_class, test_per_class, seed + r)) for r in range(repeats)]
        output = out and stack.enter_context(claim(out, "sweep", stores))
        kept = predictions and stack.enter_context(claim(predictions, "predictions", stores))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        protocol = {"folds": len(plan[0]), "per_class": per_class, "repeats": repeats, "route": chosen, "seed": seed}
        recipe, results = header.recipe | {"cross-validate": protocol}, []
        for trial in trials:
            out_of_fold = [OutOfFold(stores[0], catalog, recipe, header.history.corrections) for _ in plan]
            objects, stored = bool(kept), bool(kept or output)
            results.append(_cross_validate(source, plan, out_of_fold, folder, chosen, trial, seed, objects, stored))
        if kept:
            out_of_fold[0].write(kept)
        if output:
            out_of_fold[0].write(output, "sweep", _arrays(results))  # with the last trial's predictions, for `report`
    return results[0] if len(results) == 1 else {"sweep": results}


def _fitting_options(
    options: dict[str, Any], method: str | None, words: int | None, methods: list[Any]
) -> dict[str, Any]:
    """The options of one codebook of a sweep. MMDL's own are left to it, if it is among them."""
    theirs = MMDL if method != "mmdl" and "mmdl" in methods else {}
    options = {name: value for name, value in options.items() if name not in theirs}
    options |= {name: value for name, value in (("method", method), ("words", words)) if value}
    check_codebook_options(options)
    return options


def _splits(
    store: Path, catalog: Catalog, folds: int | None, per_class: int | None, test_per_class: int | None, seed: int
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    rng, labelled = np.random.default_rng(seed), catalog.labelled
    if per_class or test_per_class or not labelled.any():
        yield draw_split(store, catalog, {"per_class": per_class, "test_per_class": test_per_class}, rng)
        return
    fold = np.full(len(labelled), -1)
    fold[labelled] = splits.folds(catalog.labels[labelled], splits.units(catalog)[labelled], folds or FOLDS, rng)
    if fold.max() + 1 < (folds or FOLDS):
        raise InputError(f"{store}: its classes and groups allow only {count(fold.max() + 1, 'fold')}; lower --folds")
    for number in range(fold.max() + 1):
        yield labelled & (fold != number), fold == number


def _opened(stores: list[Path], options: dict[str, Any]) -> AbstractContextManager[Stored]:
    return open_stores(stores, options.get("negative_label"), options.get("corrections"))


def _cross_validate(
    source: Stored,
    plan: list[list[tuple[np.ndarray, np.ndarray]]],
    out_of_fold: list[OutOfFold],
    folder: Path,
    route: str,
    options: dict[str, Any],
    seed: int,
    objects: bool,
    stored: bool,
) -> dict[str, Any]:
    catalog, jobs = source.catalog, options.get("jobs")
    fits = [(repeat, split) for repeat, splits_ in enumerate(plan) for split in splits_]
    for repeat, (train, test) in progress(fits, len(fits), "cross-validating", "fits"):
        its_options = options | {"split": folder / "split.csv", "seed": seed + repeat}
        *earlier, last = fitting_steps([source.path], folder, route, its_options)
        with quietly(), ExitStack() as stack:
            if earlier:  # their stores pass the split on
                write_split(catalog, train, test, folder / "split.csv", source.path)
                for step in earlier:
                    step()
            parts = None if earlier else np.select([train, test], ["train", "test"], "")
            own = stack.enter_context(_opened(last.inputs[0], options)) if earlier else source
            model = Fit.of(own, parts, last.options).model(Checkpoint({}, None))
            model.novelty = model.novelty if stored else None  # no figure needs it
            bags = model.inputs.features(source if objects else own)
            locate = (objects or has_true_objects(catalog)) and model.can_locate(bags.header.kind)
            out_of_fold[repeat].add(
                Predicted(model, bags, locate, maps=objects and locate, corrections=()), parts, jobs
            )
    # A repeat's folds are scored together, as a fold alone may lack a class.
    runs = [Outcome.pooled(repeat.outcomes).figures() for repeat in out_of_fold]
    spread = runs if len(runs) > 1 else [outcome.figures(intervals=False) for outcome in out_of_fold[0].outcomes]
    averaged = *FIGURES, "intervals", "chance", "classes", "class_intervals"
    result = _mean([{name: run[name] for name in averaged if name in run} for run in runs])
    values = {name: [each[name] for each in spread if name in each] for name in FIGURES if name in result}
    codes = model.recipe.get("learn-codebook")
    return {
        **({"method": codes["method"], "words": len(model.header.learnt["codes/weights"])} if codes else {}),
        "bags": sum(len(outcome.bags) for outcome in out_of_fold[0].outcomes),
        "skipped": len(catalog.skipped),
        **({"edited": edited} if (edited := sum(bag.corrected in EDITS for bag in catalog.bags)) else {}),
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

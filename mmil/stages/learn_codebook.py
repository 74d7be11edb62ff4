"""`mmil learn-codebook`"""

from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np

from mmil.compute.threads import alongside, in_order, in_turns, single_threaded_libraries
from mmil.errors import InputError
from mmil.messages import count, log, progress
from mmil.stages.instances import Sampler, within_budget
from mmil.stages.parameters import MEMORY, Help, Jobs, Memory, Out, Seed, Split, stage
from mmil.stages.selection import Training, training_bags
from mmil.stores.contents import Arrays
from mmil.stores.outputs import claim
from mmil.stores.reading import Store

if TYPE_CHECKING:
    from mmil.codebooks.conditioning import Conditioning

_CONDITIONING_SAMPLE = 15_000


@stage
def learn_codebook(
    features: Annotated[Path, Help("A store of features.")],
    out: Out,
    *,
    split: Split = None,
    method: Annotated[Literal["mmdl"], Help("How codes are learnt.")] = "mmdl",
    clusters: Annotated[int, Help("Positive clusters of each class (K).", least=1, most=1000)] = 10,
    iterations: Annotated[int, Help("Rounds of sampling, solving and reassigning (N).", least=1, most=1000)] = 5,
    lambda_: Annotated[float, Help("Weight of the hinge loss.", above=0)] = 1.0,
    sigma: Annotated[float, Help("Temperature of the instance weights (Eq. 4).", above=0)] = 0.5,
    portion: Annotated[float, Help("Share of each positive bag drawn in a round.", above=0, most=1)] = 0.7,
    condition: Annotated[
        bool, Help("Whiten the features and balance the negatives. Off is the paper's recipe.")
    ] = True,
    solver: Annotated[Literal["dense", "liblinear"], Help("mmil's own solver, or the paper's.")] = "dense",
    tolerance: Annotated[float, Help("Duality gap at which the dense solver stops.", least=1e-4, below=1)] = 0.01,
    memory: Memory = MEMORY,
    seed: Seed = 0,
    jobs: Jobs = None,
) -> Path:
    """Learn a dictionary of G-codes, K + 1 for each class, from the training bags.

    Example: mmil learn-codebook features.h5 --split split.csv -o codebook.h5
    """
    loop = {"clusters": clusters, "iterations": iterations, "lambda_": lambda_, "sigma": sigma, "portion": portion}
    loop |= {"solver": solver, "tolerance": tolerance}  # type: ignore[dict-item]
    with Store(features, "features") as store, claim(out, "codebook", [features, split]) as output:
        training = training_bags(store, split)
        sampler = Sampler(store, training.indices, seed, windows=True)
        available = sampler.counts
        # The row itself, and the solvers' scores and bookkeeping for it.
        sizes = within_budget(available, int(memory * 2**30 / (2 * sampler.dimension + 16 * clusters + 160)))
        settings = {"method": method, **{name.strip("_"): value for name, value in loop.items()}}
        settings |= {"condition": condition, "seed": seed}
        settings |= {"instances": int(available.sum()), "instances_used": int(sizes.sum())}
        header = training.header("codebook", "learn-codebook", settings)
        if output.holds(header):
            log.info(f"{out}: up to date")
            return out
        if sizes.sum() < available.sum():
            log.info(
                f"{features}: sampling {sizes.sum():,} of {available.sum():,} instances to fit --memory {memory:g}"
            )
        header.learnt |= _learn(sampler, training, sizes, loop, condition, seed, jobs)
        output.write_store(header, training.classes_only)
    log.info(f"{out}: {count(len(header.learnt['codes/weights']), 'code')} from {count(len(sizes), 'bag')}")
    return out


def _learn(
    sampler: Sampler,
    training: Training,
    sizes: np.ndarray,
    loop: dict[str, Any],
    condition: bool,
    seed: int,
    jobs: int | None,
) -> Arrays:
    from mmil.codebooks import conditioning, mmdl
    from mmil.codebooks.codebook import Codebook

    fitted, offsets = None, np.cumsum([0, *sizes])
    if condition:
        sample = sampler.mixed(_CONDITIONING_SAMPLE, jobs)
        fitted = conditioning.fit(sample, standardise="import" in training.source.recipe, jobs=jobs)
        del sample
    read = partial(_training_rows, sampler, offsets, fitted, jobs)
    rows = alongside(read, partial(import_module, "sklearn.cluster"), jobs)  # the import takes as long as a class
    settings, labels = mmdl.Settings(**loop, balance=condition), training.catalog.labels
    tasks = [
        mmdl.learn(rows, offsets, column, settings, np.random.default_rng([seed, c]))
        for c, column in enumerate(labels.T)
    ]
    weights: dict[int, np.ndarray] = {}
    objectives: list[list[float]] = [[] for _ in tasks]
    steps = progress(in_turns(tasks, jobs), len(tasks) * settings.iterations, "codebook", "solves")
    for column, (codes, objective) in steps:
        weights[column] = codes
        objectives[column].append(objective)
    learnt = np.concatenate([weights[column] for column in range(len(tasks))])
    with single_threaded_libraries():
        codebook = Codebook.from_rows(learnt, sampler.dimension, fitted)
    return codebook.arrays() | {"codes/objective": np.array(objectives)}


def _training_rows(
    sampler: Sampler, offsets: np.ndarray, fitted: "Conditioning | None", jobs: int | None
) -> np.ndarray:
    from mmil.compute.halves import aligned_zeros, padded

    dimension = sampler.dimension
    rows = aligned_zeros((offsets[-1], padded(dimension + 1)), np.float16)

    def fill(position: int) -> None:
        start, stop = offsets[position : position + 2]
        features = sampler.draw(position, stop - start)
        if fitted:
            fitted.write_rows(features, rows[start:stop])
        elif features.dtype == np.float16 or np.abs(features).max() < 6e4:
            rows[start:stop, :dimension] = features
        else:
            raise InputError("the features are too large for --no-condition; leave that option out")

    for _ in progress(in_order(fill, range(len(sampler.counts)), jobs), len(sampler.counts), "reading", "bags"):
        pass
    return rows

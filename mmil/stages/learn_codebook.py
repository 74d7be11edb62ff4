"""`mmil learn-codebook`"""

import math
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from mmil.compute.threads import in_turns, single_threaded_libraries
from mmil.errors import InputError
from mmil.messages import count, log, progress
from mmil.stages.parameters import MEMORY, Columns, Help, Jobs, Memory, Out, Seed, Split, stage
from mmil.stages.selection import training_bags
from mmil.stages.training_rows import TrainingRows
from mmil.stores.contents import Arrays
from mmil.stores.outputs import claim
from mmil.stores.reading import Store

Method = Literal["mmdl", "kmeans", "erc-forest", "misvm-kmeans"]
_CLUSTERED_VALUES = 60e6  # of the instances that k-means and the forest are fitted on


@stage
def learn_codebook(
    features: Annotated[Path, Help("A store of features.")],
    out: Out,
    *,
    split: Split = None,
    method: Annotated[Method, Help("MMDL's G-codes, or one of the codebooks that its paper compares.")] = "mmdl",
    clusters: Annotated[int, Help("Positive clusters of each class (K).", least=1, most=1000)] = 10,
    words: Annotated[int | None, Help("Codes in all, instead of K + 1 for each class.", least=2, most=8192)] = None,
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
    columns: Columns = None,
    jobs: Jobs = None,
) -> Path:
    """Learn a dictionary of codes from the training bags.

    Example: mmil learn-codebook features.h5 --split split.csv -o codebook.h5
    """
    with Store(features, "features") as store, claim(out, "codebook", [features, split]) as output:
        training = training_bags(store, split)
        labels = training.catalog.labels
        if words and method in ("mmdl", "misvm-kmeans") and words < 2 * labels.shape[1]:
            raise InputError(
                f"--words must be at least {2 * labels.shape[1]}, two for each class, with --method {method}"
            )
        clusters, words = (
            round(words / labels.shape[1]) - 1 if words else clusters,
            words or (clusters + 1) * labels.shape[1],
        )
        own: dict[str, Any] = {"words": words}
        if method == "mmdl":
            own = {
                "clusters": clusters,
                "iterations": iterations,
                "lambda": lambda_,
                "sigma": sigma,
                "portion": portion,
            }
            own |= {"solver": solver, "tolerance": tolerance}
        most_values = _CLUSTERED_VALUES if method in ("kmeans", "erc-forest") else math.inf
        instances = TrainingRows(training, memory, clusters + 1 if method == "mmdl" else 2, True, seed, most_values)
        settings = {"method": method, **own, "condition": condition, "seed": seed, **instances.record}
        header = training.header("codebook", "learn-codebook", settings)
        if output.holds(header):
            log.info(f"{out}: up to date")
            return out
        header.learnt |= _learn(instances, labels, settings, jobs)
        header.learnt["codes/classes"] = np.array(training.catalog.classes, object)
        output.write_store(header, training.classes_only)
    log.info(f"{out}: {count(len(header.learnt['codes/weights']), 'code')} from {count(len(labels), 'bag')}")
    return out


def _learn(instances: TrainingRows, labels: np.ndarray, settings: dict[str, Any], jobs: int | None) -> Arrays:
    from mmil.codebooks import words
    from mmil.codebooks.codebook import Codebook

    rows, fitted = instances.load(settings["condition"], jobs)
    with single_threaded_libraries():
        if settings["method"] == "mmdl":
            codes, objectives = _g_codes(rows, instances.offsets, labels, settings, jobs)
            more = {"codes/objective": objectives}
        else:
            learn = {"kmeans": words.by_kmeans, "erc-forest": words.by_forest, "misvm-kmeans": words.by_misvm}
            codes = learn[settings["method"]](
                rows, instances.offsets, labels, settings["words"], settings["seed"], jobs
            )
            more = {"codes/gram": codes @ codes.T}
        return Codebook.from_rows(codes, instances.dimension, fitted).arrays() | more


def _g_codes(
    rows: np.ndarray, offsets: np.ndarray, labels: np.ndarray, settings: dict[str, Any], jobs: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """Every class's codes, and its objective after each iteration."""
    from mmil.codebooks import mmdl

    names = "clusters", "iterations", "lambda", "sigma", "portion", "condition", "solver", "tolerance"
    loop = mmdl.Settings(*(settings[name] for name in names))
    tasks = [
        mmdl.learn(rows, offsets, column, loop, np.random.default_rng([settings["seed"], c]))
        for c, column in enumerate(labels.T)
    ]
    weights: dict[int, np.ndarray] = {}
    objectives: list[list[float]] = [[] for _ in tasks]
    for c, (codes, objective) in progress(in_turns(tasks, jobs), len(tasks) * loop.iterations, "codebook", "solves"):
        weights[c] = codes
        objectives[c].append(objective)
    return np.concatenate([weights[c] for c in range(len(tasks))]), np.array(objectives)

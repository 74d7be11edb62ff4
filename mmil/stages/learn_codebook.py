"""`mmil learn-codebook`"""

import math
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Unpack

import numpy as np

from mmil.codebooks.options import CLUSTERS, Method, MmdlOptions, check_codebook_options, mmdl_settings
from mmil.compute.checkpoints import Checkpoint
from mmil.compute.groups import as_group
from mmil.compute.libraries import single_threaded_libraries
from mmil.compute.threads import in_turns
from mmil.data.shards import parse_shard
from mmil.errors import InputError
from mmil.messages import count, log, progress
from mmil.options import MEMORY, Columns, Corrections, Help, Jobs, Memory, Out, Seed, Split, stage
from mmil.sources.correcting import correct
from mmil.sources.sampling import TrainingRows
from mmil.sources.selection import SplitTable, training_bags
from mmil.stores.outputs import claim
from mmil.stores.reading import Store

if TYPE_CHECKING:
    from mmil.codebooks.codebook import Codebook
    from mmil.codebooks.conditioning import Conditioning

_CLUSTERED_VALUES = 60e6  # of the instances that k-means and the forest are fitted on


@stage
def learn_codebook(
    features: Annotated[Path, Help("A store of features.")],
    out: Out,
    *,
    split: Split = None,
    corrections: Corrections = None,
    method: Annotated[Method, Help("MMDL's G-codes, or one of the codebooks that its paper compares.")] = "mmdl",
    clusters: Annotated[
        int | None, Help(f"Positive clusters of each class (K). Default: {CLUSTERS}.", least=1, most=1000)
    ] = None,
    words: Annotated[int | None, Help("Codes in all, instead of K + 1 for each class.", least=2, most=8192)] = None,
    condition: Annotated[
        bool, Help("Whiten the features and balance the negatives. Off is the paper's recipe.")
    ] = True,
    memory: Memory = MEMORY,
    seed: Seed = 0,
    columns: Columns = None,
    shard: Annotated[
        str | None, Help("Learn only part I of N of the classes, for `mmil merge`.", metavar="I/N")
    ] = None,
    jobs: Jobs = None,
    **options: Unpack[MmdlOptions],
) -> Path:
    """Learn a dictionary of codes from the training bags.

    Example: mmil learn-codebook features.h5 --split split.csv -o codebook.h5
    """
    check_codebook_options({"method": method, "clusters": clusters, "words": words, **options})
    if (share := parse_shard(shard)) and method != "mmdl":
        raise InputError(f"--shard divides MMDL's classes; --method {method} is one job")
    with Store(features, "features") as store, claim(out, "codebook", [features, split, corrections]) as output:
        correct(store, corrections)
        training = training_bags(store, SplitTable(split, columns) if split else None)
        labels = training.catalog.labels
        if words and method in ("mmdl", "misvm-kmeans") and words < 2 * labels.shape[1]:
            raise InputError(
                f"--words must be at least {2 * labels.shape[1]}, two for each class, with --method {method}"
            )
        clusters = round(words / labels.shape[1]) - 1 if words else clusters or CLUSTERS
        own = {"words": words or (clusters + 1) * labels.shape[1]}
        own = {"clusters": clusters} | mmdl_settings(options) if method == "mmdl" else own
        most_values = _CLUSTERED_VALUES if method in ("kmeans", "erc-forest") else math.inf
        instances = TrainingRows(training, memory, clusters + 1 if method == "mmdl" else 2, True, seed, most_values)
        settings = {"method": method, **own, "condition": condition, "seed": seed, **instances.record}
        header = training.header("codebook", "learn-codebook", settings)
        catalog = replace(training.classes_only, shard=share)
        if output.up_to_date(header, catalog):
            return out
        mine = range(labels.shape[1])[slice(share.number, None, share.of) if share else slice(None)]
        if mine:
            rows, fitted = instances.load(condition, jobs)
            with single_threaded_libraries():
                if method == "mmdl":
                    own_labels = {c: labels[:, c] for c in mine}
                    learnt = _g_codes(
                        rows, instances, fitted, own_labels, settings, output.checkpoint(header, catalog), jobs
                    )
                else:
                    learnt = _centres(rows, instances, fitted, labels, settings, jobs)
            header.learnt |= as_group(replace(learnt, classes=np.array(catalog.classes, object)[mine]), "codes")
        output.write_store(header, catalog)
    log.info(f"{out}: {count(len(header.learnt.get('codes/weights', ())), 'code')} from {count(len(labels), 'bag')}")
    return out


def _centres(
    rows: np.ndarray,
    instances: TrainingRows,
    fitted: Conditioning | None,
    labels: np.ndarray,
    settings: dict[str, Any],
    jobs: int | None,
) -> Codebook:
    from mmil.codebooks import words
    from mmil.codebooks.codebook import Codebook

    learn = {"kmeans": words.by_kmeans, "erc-forest": words.by_forest, "misvm-kmeans": words.by_misvm}
    codes = learn[settings["method"]](rows, instances.offsets, labels, settings["words"], settings["seed"], jobs)
    return replace(Codebook.from_rows(codes, instances.dimension, fitted), gram=codes @ codes.T)


def _g_codes(
    rows: np.ndarray,
    instances: TrainingRows,
    fitted: Conditioning | None,
    labels: dict[int, np.ndarray],
    settings: dict[str, Any],
    checkpoint: Checkpoint,
    jobs: int | None,
) -> Codebook:
    """The codes of the classes in `labels`, and their objectives after each iteration."""
    from mmil.codebooks import mmdl
    from mmil.codebooks.codebook import Codebook

    names = "clusters", "iterations", "lambda", "sigma", "portion", "condition", "solver", "tolerance"
    loop, classes = mmdl.Settings(*(settings[name] for name in names)), list(labels)
    states = [checkpoint.saved(str(c)) for c in classes]
    tasks = [
        mmdl.learn(rows, instances.offsets, labels[c], loop, np.random.default_rng([settings["seed"], c]), state)
        for c, state in zip(classes, states, strict=True)
    ]
    left = sum(loop.iterations - len(state.get("objective", ())) for state in states)
    for task, state in progress(in_turns(tasks, jobs), left, "codebook", "solves"):
        states[task] = state
        checkpoint.offer(str(classes[task]), state.copy)
    # Class by class, since a product's rounding depends on its shape, and a shard must not differ from the whole.
    books = [Codebook.from_rows(state["weights"], instances.dimension, fitted) for state in states]
    whole = Codebook(np.vstack([book.weights for book in books]), np.hstack([book.bias for book in books]), fitted)
    return replace(whole, objective=np.array([state["objective"] for state in states]))

"""A run's steps as a cluster's jobs, and the receipts by which a later run knows which are done.

A receipt holds a key, which changes with the step, all steps before it and the user's files, and the size and time
of the output. So finding what is missing reads no image and no store.
"""

import math
import os
import re
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from mmil.compute.notes import read_note, write_note
from mmil.data.catalog import Catalog
from mmil.data.folders import walk
from mmil.data.shards import shard_of
from mmil.options import options_of
from mmil.stores.freshness import key_of, stamp
from mmil.stores.reading import Store
from mmil.workflow.steps import Step

_BAGS_A_SHARD, _MOST_BY_DEFAULT = 2000, 100
_NO_EFFECT = ("jobs", "device", "cache", "max_calls", "host_rate")


class Task(NamedTuple):
    """A step, or one shard of it, with the place of its receipt."""

    step: Step
    key: str
    receipt: Path

    @property
    def name(self) -> str:
        return self.receipt.stem

    def _stamps(self) -> list[object]:
        return [stamp(path) for path in self.step.outputs]

    def record(self, **facts: object) -> None:
        write_note(self.receipt, {"of": [self.key, self._stamps()], **facts})

    def recorded(self) -> dict[str, Any]:
        """What the last job said of this very task: its `result` or its `error`."""
        facts = read_note(self.receipt) or {}
        return facts if facts.get("of") == [self.key, self._stamps()] else {}

    def is_done(self) -> bool:
        return "result" in self.recorded()


class Phase(NamedTuple):
    """An array of shards, perhaps empty, and the task that needs them."""

    shards: list[Task]
    task: Task


class Job(NamedTuple):
    """What one call of sbatch submits."""

    tasks: list[Task]
    array: bool  # else they run one after the other


def shard_count(asked: int | None, catalog: Catalog, folder: Path) -> int:
    """By default that of the last run, whose shards can then be brought up to date."""
    earlier = sorted((folder / "shards").glob("features.*-of-*.h5"), key=os.path.getmtime)
    last = earlier and re.search(r"-of-(\d+)\.h5$", earlier[-1].name)
    return asked or (
        int(last[1]) if last else min(_MOST_BY_DEFAULT, max(2, math.ceil(len(catalog.bags) / _BAGS_A_SHARD)))
    )


def phases_of(steps: list[Step], data: Path, catalog: Catalog, folder: Path, shards: int) -> list[Phase]:
    listing = key_of(catalog.fingerprint(), catalog.bags, catalog.skipped, data.is_file() and stamp(data))
    files: dict[int, list[Any]] = defaultdict(list)
    for bag in catalog.bags:
        files[shard_of(bag.name, shards)] += [
            (image.path, stamp(Path(catalog.root, image.path))) for image in bag.images
        ]
    key, phases, made = (
        key_of(listing, sorted(each for some in files.values() for each in some)),
        list[Phase](),
        set[Any](),
    )
    for step in steps:
        own = _own_facts(step, made)
        key, name = key_of(key, own), step.out.stem if step.out else step.name
        count, tasks = _divisions(step, catalog, shards), []
        for number in range(count if count > 1 else 0):
            part = f"{name}.{number}-of-{count}"
            shard = step._replace(
                out=folder / "shards" / f"{part}.h5", options=step.options | {"shard": f"{number}/{count}"}
            )
            its_key = (
                key if phases else key_of(listing, files[number], own)
            )  # the first depends on its own images alone
            tasks.append(Task(shard, its_key, folder / "slurm" / f"{part}.json"))
        whole = Step("merge", ([task.step.out for task in tasks],), step.out, {}) if tasks else step
        phases.append(Phase(tasks, Task(whole, key, folder / "slurm" / f"{name}.json")))
        made.update(step.outputs)
    return phases


def _own_facts(step: Step, made: set[Any]) -> object:
    defaults = {name: option.default for name, option in options_of(step.command).items()}
    options = {name: value for name, value in (defaults | step.options).items() if name not in _NO_EFFECT}
    paths = [path for path in step.files_named if path not in made]
    below = [path.joinpath(*parts) for path in paths if os.path.isdir(path) for parts in walk(path)]
    return step.name, step.inputs, options, [stamp(path) for path in (*paths, *below)]


def _divisions(step: Step, catalog: Catalog, shards: int) -> int:
    """Keywords stay one job, so that a corpus is indexed once and --max-steps and each host's rate hold for the run."""
    if step.name == "learn_codebook":
        return min(shards, len(catalog.classes)) if step.options.get("method") in (None, "mmdl") else 1
    return shards if step.name in ("propose", "extract", "encode", "predict") else 1


def missing_jobs(phases: list[Phase]) -> list[Job]:
    """What is left to do, in order. Single tasks that follow one another share a job, and so a wait in the queue."""
    # Bit rot changes no size or time. Once a job has met it, every stage checks its own store, and remakes it.
    damaged = any(task.recorded().get("damaged") for shards, last in phases for task in (*shards, last))
    jobs, again = list[Job](), damaged
    for shards, task in phases:
        again = again or (task.is_done() and _web_left_gaps(task.step))
        if again or not task.is_done():
            if left := [shard for shard in shards if damaged or not shard.is_done()]:
                jobs.append(Job(left, array=True))
            if not jobs or jobs[-1].array:
                jobs.append(Job([], array=False))
            jobs[-1].tasks.append(task)
    return jobs


def _web_left_gaps(step: Step) -> bool:
    if step.name != "crawl_keywords" or not step.out:
        return False
    with Store(step.out) as keywords:
        if "service" not in keywords.recipe["crawl-keywords"] or not step.inputs[0].exists():
            return False
        with Store(step.inputs[0]) as features:
            return bool(keywords.provisional()) or len(keywords.catalog.bags) < len(features.catalog.bags)

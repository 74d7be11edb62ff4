"""What the benchmarks share: timed commands on chosen cores, subsets of class folders, and made-up bags."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Timing(NamedTuple):
    seconds: float
    peak_gb: float
    output: str
    processor_seconds: float


def timed(*command: object, cores: int | None = None) -> Timing:
    """Wall time and peak memory of `python COMMAND`, start-up included."""
    allowed = sorted(os.sched_getaffinity(0))[:cores]
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-B", *map(str, command)],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: os.sched_setaffinity(0, allowed),
    ) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"failed: {command}")
    return Timing(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9, output, usage.ru_utime + usage.ru_stime)


def mmil_afresh(*arguments: object, out: Path, cores: int | None = None) -> Timing:
    """A command with no earlier output to reuse."""
    out.unlink(missing_ok=True)
    os.sync()  # so that it does not pay for the writes of the one before
    return timed("-m", "mmil", *arguments, "-o", out, cores=cores)


def write_tiny_bags(path: str, bags: int, together: int = 0) -> None:
    """A table of bags of 1 to 5 vectors, of two classes. With `together`, each class's are in bags of so many."""
    rng = np.random.default_rng(0)
    owner = np.repeat(np.arange(bags), rng.integers(1, 6, bags))
    label = owner % 2
    vectors = rng.normal(size=(len(owner), 16)) + (label * (np.diff(owner, prepend=-1) > 0))[:, None]
    if together:
        owner = 2 * (np.where(label, np.cumsum(label), np.cumsum(1 - label)) // together) + label
    np.savetxt(path, np.column_stack([label, owner, vectors]), ["%d", "%d", *["%.4f"] * 16], ",")


def repeated(photos: Path, images: int, classes: int, folder: Path) -> Path:
    """Class folders of so many copies of the JPEGs in `photos`. Each has a few bytes appended, so that all differ."""
    contents = [path.read_bytes() for path in sorted(photos.rglob("*.jpg"))]
    for i in range(images):
        (folder / str(i % classes)).mkdir(parents=True, exist_ok=True)
        (folder / f"{i % classes}/{i}.jpg").write_bytes(contents[i % len(contents)] + b"%d" % i)
    return folder


def subset(data: Path, per_class: int, folder: Path) -> Path:
    """Class folders of links to a random few of each class."""
    rng = np.random.default_rng(0)
    for source in sorted(path for path in data.iterdir() if path.is_dir()):
        (folder / source.name).mkdir(parents=True)
        for image in rng.permutation(sorted(source.iterdir()))[:per_class]:
            (folder / source.name / image.name).symlink_to(image.resolve())
    return folder

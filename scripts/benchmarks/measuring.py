"""What the benchmarks share: timed commands on chosen cores, and subsets of class folders."""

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
    return Timing(time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e9, output)


def mmil_afresh(*arguments: object, out: Path, cores: int | None = None) -> Timing:
    """A command with no earlier output to reuse."""
    out.unlink(missing_ok=True)
    os.sync()  # so that it does not pay for the writes of the one before
    return timed("-m", "mmil", *arguments, "-o", out, cores=cores)


def subset(data: Path, per_class: int, folder: Path) -> Path:
    """Class folders of links to a random few of each class."""
    rng = np.random.default_rng(0)
    for source in sorted(path for path in data.iterdir() if path.is_dir()):
        (folder / source.name).mkdir(parents=True)
        for image in rng.permutation(sorted(source.iterdir()))[:per_class]:
            (folder / source.name / image.name).symlink_to(image.resolve())
    return folder

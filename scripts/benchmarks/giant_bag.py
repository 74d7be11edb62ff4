"""One bag of 200,000 x 1,024 among small ones: the memory and time of training, and how soon SIGTERM ends it.

    python scripts/benchmarks/giant_bag.py [OPTIONS OF train-classifier]

Its time is set beside that of the same vectors in ten bags. Times are processor seconds of one epoch, with start-up.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import mmil_afresh

import mmil


def store(folder: Path, pieces: int) -> Path:
    rng = np.random.default_rng(0)
    noise = rng.standard_normal((4000, 1024), np.float32).astype(np.float16)
    for i, size in enumerate([100] * 40 + [200_000 // pieces] * pieces):
        (folder / f"{pieces}/{i % 2}").mkdir(parents=True, exist_ok=True)
        np.save(folder / f"{pieces}/{i % 2}/{i}.npy", noise[rng.integers(len(noise), size=size)])
    return mmil.import_(folder / str(pieces), folder / f"{pieces}.h5")


def processor_seconds(process: subprocess.Popen) -> float:
    return sum(map(int, Path(f"/proc/{process.pid}/stat").read_text().split()[13:15])) / os.sysconf("SC_CLK_TCK")


with tempfile.TemporaryDirectory() as name:
    out = Path(name, "model.h5")
    for pieces in (10, 1):
        command = ["train-classifier", store(Path(name), pieces), *sys.argv[1:]]
        run = mmil_afresh(*command, "--epochs", 1, out=out)
        print(f"in bags of {200_000 // pieces:,}: {run.processor_seconds:.1f} s, {run.peak_gb:.2f} GB", flush=True)
    with subprocess.Popen([sys.executable, "-m", "mmil", *command, "-o", out]) as process:
        while (used := processor_seconds(process)) < 0.7 * run.processor_seconds:
            time.sleep(0.05)
        process.terminate()
        start, (_, _, usage) = time.perf_counter(), os.wait4(process.pid, 0)
    more = usage.ru_utime + usage.ru_stime - used
    print(f"after SIGTERM: {time.perf_counter() - start:.1f} s, of which {more:.1f} s on the processor")

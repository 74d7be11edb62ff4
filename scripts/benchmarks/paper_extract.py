"""`mmil extract --features paper` beside the literal per-patch recipe.

python scripts/benchmarks/paper_extract.py SCENE15_FOLDER BASELINE_paper_features.py
"""

import os
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
from measuring import mmil_afresh, subset, timed

data, baseline = map(Path, sys.argv[1:])
images = sorted(data.glob("*/*.jpg"))
with tempfile.TemporaryDirectory() as folder:
    out = Path(folder, "features.h5")
    mmil_afresh("extract", subset(data, 1, Path(folder, "few")), "--features", "paper", out=out)  # compiles
    literal = float(timed(baseline, *images[:: len(images) // 100], cores=1).output)
    runs = [mmil_afresh("extract", data, "--features", "paper", out=out, cores=cores).seconds for cores in (2, 1) * 3]
    out.unlink()
    os.sync()
    start = time.perf_counter()
    with ThreadPoolExecutor(2) as pool:  # the most that a second core could give: two processes that share nothing
        shard = "extract", data, "--features", "paper", "--jobs", 1, "--shard"
        list(
            pool.map(lambda i: timed("-m", "mmil", *shard, f"{i}/2", "-o", Path(folder, f"{i}.h5"), cores=2), range(2))
        )
    apart = time.perf_counter() - start
two, one = np.median(np.reshape(runs, (3, 2)), axis=0)
print("seconds on two cores and on one, in turn:", np.round(runs, 1))
each = 1000 * one / len(images)
print(f"literal recipe  {literal:.1f} ms an image")
print(f"mmil, one core  {each:.2f} ms an image, {literal / each:.1f}x")
print(f"mmil, two cores {1000 * two / len(images):.2f} ms an image, {one / two:.2f}x of one")
print(f"two shards      {1000 * apart / len(images):.2f} ms an image, {one / apart:.2f}x of one")

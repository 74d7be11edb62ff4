"""Search of an index beside the bare float32 matrix product, on one core.

python scripts/benchmarks/search.py [INDEXED_IMAGES]
"""

import sys
import time

import numpy as np
from threadpoolctl import threadpool_limits

from mmil.keywords import search

rng = np.random.default_rng(0)
corpus, queries = (
    search.unit_halves(rng.standard_normal((count, 384), np.float32).astype(np.float16))
    for count in (int(sys.argv[1]) if len(sys.argv) > 1 else 100_000, 1000)
)
wide, out = corpus.astype(np.float32), np.empty((250, len(corpus)), np.float32)


def bare():
    for block in np.split(queries.astype(np.float32), 4):
        np.matmul(block, wide.T, out=out)


def seconds(function):
    function()
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


with threadpool_limits(1):
    floor, ours = seconds(bare), seconds(lambda: search.nearest(queries, corpus, 60, jobs=1))
print(f"{len(corpus):,} images: {ours:.2f} ms a query, {ours / floor:.2f}x the bare product's {floor:.2f} ms")

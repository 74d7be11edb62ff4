"""float16 is converted as NumPy converts it, with or without the processor's instructions for that."""

import os
import platform
import subprocess
import sys

import pytest

CHECK = """
import numpy as np
from mmil.compute.halves import as_rows, narrow, products, widen

def same(ours, theirs):
    np.testing.assert_array_equal(ours, theirs)
    assert (np.signbit(ours) == np.signbit(theirs)).all()

rng, every = np.random.default_rng(0), np.arange(2**16, dtype=np.uint16).view(np.float16)
same(widen(every), every.astype(np.float32))
bits = every.astype(np.float32).view(np.uint32)
ties = (np.arange(2048, dtype=np.float32) * 2**-25).view(np.uint32)  # between subnormal numbers
around = [bits + np.uint32(step) for step in (0, 0xFFF, 0x1000, 0x1001)]
values = np.concatenate([*around, ties, ties + 1, rng.integers(2**32, size=2**18, dtype=np.uint32)]).view(np.float32)
same(narrow(values), values.astype(np.float16))
rows, weights = as_rows(rng.normal(size=(9, 64))), rng.normal(size=(4, 64)).astype(np.float32)
np.testing.assert_allclose(products(rows, np.arange(9), weights), rows.astype(float) @ weights.T, atol=1e-4)
"""


@pytest.mark.parametrize("cpu", [None, "generic", "sandybridge"])
def test_conversions_and_products(cpu, tmp_path):
    if cpu and platform.machine() != "x86_64":
        pytest.skip("F16C is an x86 extension")
    target = {"NUMBA_CPU_NAME": cpu, "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)} if cpu else {}
    done = subprocess.run([sys.executable, "-c", CHECK], env=os.environ | target, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

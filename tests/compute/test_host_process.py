"""mmil leaves the process that calls it as it found it."""

import os
import subprocess
import sys

HOST = """
import ctypes, sys, threading
from concurrent.futures import ThreadPoolExecutor
import cv2, numpy, threadpoolctl
from mmil.compute.libraries import single_threaded_libraries
from mmil.compute.threads import in_order

def on_a_new_thread(function):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function).result()

def blas():
    return {pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"}

def torch_threads(_=None):
    lines = torch.__config__.parallel_info().splitlines()
    return {int(line.split()[-1]) for line in lines if "get_num_threads" in line or "get_max_threads" in line}

def state():
    return torch_threads(), on_a_new_thread(torch_threads), blas(), sys.getswitchinterval(), cv2.getNumThreads()

threadpoolctl.threadpool_limits(3, "blas")
cv2.setNumThreads(4)
sys.setswitchinterval(0.0071)
interval = sys.getswitchinterval()
with single_threaded_libraries():
    assert "torch" not in sys.modules and blas() == {1}
    import torch
    default = torch_threads()
    with single_threaded_libraries():
        assert torch_threads() == {1}
assert state() == (default, default, {3}, interval, 4)

torch.set_num_threads(5)
before, together = state(), threading.Barrier(4, timeout=60)
assert before == ({5}, {5}, {3}, interval, 4)

def call(number):
    with single_threaded_libraries():
        together.wait()
        assert on_a_new_thread(torch_threads) == {5}  # the host's other threads keep theirs meanwhile
        assert list(in_order(torch_threads, range(3), 2)) == [{1}] * 3
        assert (torch_threads(), blas(), cv2.getNumThreads()) == ({1}, {1}, 1)
    return torch_threads()

with ThreadPoolExecutor(3) as pool:
    others = pool.map(call, range(3))
    assert [call(3), *others] == [{5}] * 4
assert state() == before

first, second = (in_order(abs, range(9), 2) for _ in range(2))  # generators end in any order
next(first), next(second), first.close()
assert torch_threads() == {1}
second.close()
assert state() == before
"""


def test_thread_limits_and_the_switch_interval_are_restored():
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    done = subprocess.run([sys.executable, "-c", HOST], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

"""Clusters' limits: few cores, no locks, nothing writable, and being killed."""

import errno
import fcntl
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from helpers import assert_same_arrays, cli

import mmil
from mmil.compute.threads import available_cores, in_order

ROOT = Path(__file__).parents[2]


def test_slurm_s_grant_limits_the_cores(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 3)
    monkeypatch.setattr(Path, "read_text", lambda _: "max 100000")
    assert available_cores() == 3
    for variable, cores in (("SLURM_CPUS_ON_NODE", 2), ("SLURM_CPUS_PER_TASK", 1)):
        monkeypatch.setenv(variable, str(cores))
        assert available_cores() == cores


def test_no_library_starts_threads_of_its_own(regional, tiny_backbone):
    """From Python, where mmil cannot set their variables before they load. Only Python's own threads may work."""
    code = f"""
import os, threading, mmil
from pathlib import Path
def others():
    ours = {{thread.native_id for thread in threading.enumerate()}}
    stats = {{task.name: (task / "stat").read_text().split() for task in Path("/proc/self/task").iterdir()}}
    return sum(int(stat[13]) for name, stat in stats.items() if int(name) not in ours)
import cv2, scipy.linalg, time
time.sleep(0.5)  # BLAS's threads spin for a moment as they start
before = others()
mmil.run("{regional / "data"}", "paper", features="paper", clusters=2)
mmil.run("{regional / "data"}", "tokens", features="{tiny_backbone}", size=112, epochs=2)
print(others() - before)
"""
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    done = subprocess.run(
        [sys.executable, "-c", code], env=environment | {"SLURM_CPUS_PER_TASK": "1"}, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    assert int(done.stdout) <= 2  # clock ticks


def test_brief_items_stay_in_order_and_a_dead_worker_is_an_error():
    threads = list(in_order(lambda i: (i, threading.current_thread()), range(3000), jobs=2))
    assert [i for i, _ in threads] == list(range(3000))
    assert threads[0][1] is not threading.current_thread()
    with pytest.raises(SystemExit):
        list(in_order(sys.exit, range(9), jobs=2))


def test_without_locks_two_runs_at_one_output_do_not_mix(chain, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    with ThreadPoolExecutor(2) as pool:
        list(pool.map(lambda name: mmil.extract(chain / "data", "f.h5", features=name), ["hog", "lab"]))
    winner = mmil.info("f.h5")["recipe"]["extract"]["descriptors"][0]
    assert_same_arrays("f.h5", mmil.extract(chain / "data", "alone.h5", features=winner))


def test_readers_take_no_lock(chain):
    with open(shutil.copy(chain / "features.h5", "f.h5")) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        cli("encode", "f.h5", "--codebook", chain / "codebook.h5", "-o", "e.h5")
    assert_same_arrays("e.h5", chain / "encodings.h5")


def test_with_a_read_only_install_home_and_input(chain, tmp_path):
    fixed = tmp_path / "read-only"
    shutil.copytree(ROOT / "mmil", fixed / "mmil", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("features.h5", "codebook.h5"):
        shutil.copy(chain / name, fixed)
    subprocess.run(["chmod", "-R", "a-w", fixed], check=True)
    as_anyone = ["setpriv", "--bounding-set", "-dac_override", "--inh-caps", "-dac_override"] * (os.geteuid() == 0)
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("XDG_", "NUMBA_"))}
    command = "encode", fixed / "features.h5", "--codebook", fixed / "codebook.h5", "-o", "e.h5"
    before = sorted(fixed.rglob("*"))
    done = subprocess.run(
        [*as_anyone, sys.executable, "-m", "mmil", *command],
        env=environment | {"HOME": str(fixed), "PYTHONPATH": str(fixed)},
        capture_output=True,
    )
    assert (done.stderr, sorted(fixed.rglob("*"))) == (b"e.h5: encodings of 24 bags\n", before)
    assert_same_arrays("e.h5", chain / "encodings.h5")


def test_a_few_random_faults():
    done = subprocess.run(
        [sys.executable, ROOT / "scripts/faults.py", "--stages", "8", "--per-class", "3", "--trials", "10"],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "10 trials passed" in done.stdout

"""The paths that a GPU takes, as far as they can be run without one."""

import json
import os
import shlex
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import arrays, cli, photo, read_csv, write_csv, write_vectors

import mmil
from mmil.compute.batching import Batcher
from mmil.compute.devices import choose_device, choose_precision, has_onednn
from mmil.compute.threads import idle, in_order
from mmil.keywords import device_search, search


def on_pretend_gpu(commands):
    script = Path(__file__).parents[1] / "pretend_gpu.py"
    done = subprocess.run([sys.executable, script, *commands], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def on_real_gpu(commands):
    for command in commands:
        subprocess.run([sys.executable, "-m", "mmil", *shlex.split(command), "--device", "cuda"], check=True)


@pytest.mark.parametrize(
    "run",
    [
        on_pretend_gpu,
        pytest.param(on_real_gpu, marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")),
    ],
)
def test_every_use_of_torch_runs_on_the_device_and_agrees_with_the_cpu(regional, tiny_backbone, run):
    rows = [(regional / f"data/JPEGImages/{i}.png", i % 3, f"A {['dog', 'hat', 'leaf'][i % 3]}") for i in range(12)]
    data, words = write_csv("t.csv", ("path", "label", "caption"), *rows), write_vectors("words.txt")
    exact = "--precision float32"
    ran = run(
        [
            f"extract {data} --features {tiny_backbone} --size 56 --tiles 2 {exact} -o f.h5",
            f"crawl-keywords f.h5 --source {data} --index i.h5 --neighbours 2 --word-vectors {words} {exact} -o k.h5",
            f"train-classifier f.h5 k.h5 --pooling attention --epochs 2 {exact} -o joint.h5",
            f"train-classifier f.h5 --finetune --epochs 1 {exact} -o tuned.h5",
            f"predict f.h5 k.h5 --model joint.h5 --boxes b.csv {exact} -o p.csv",
            f"predict {data} --model tuned.h5 {exact} -o t-p.csv",
        ]
    )
    for operations, wanted in zip(
        ran or (), ["convolution", "topk", *["_fused_adamw_"] * 2, "matmul", "matmul"], strict=False
    ):
        assert any(name.startswith(wanted) for name in operations), operations

    cpu = {"device": "cpu", "precision": "float32"}
    features = mmil.extract(data, "cpu.h5", features=tiny_backbone, size=56, tiles=2, **cpu)
    np.testing.assert_allclose(*(arrays(path)["instances/features"] for path in ("f.h5", features)), atol=0.02)
    keywords = mmil.crawl_keywords("f.h5", "cpu-k.h5", source="i.h5", neighbours=2, word_vectors=words, **cpu)
    assert arrays(keywords)["instances/word"].tolist() == arrays("k.h5")["instances/word"].tolist()
    mmil.train_classifier(["f.h5", "k.h5"], "cpu-joint.h5", pooling="attention", epochs=2, **cpu)
    for inputs, model, table in ((["f.h5", "k.h5"], "cpu-joint.h5", "p.csv"), (data, "tuned.h5", "t-p.csv")):
        ours, theirs = read_csv(mmil.predict(inputs, "cpu.csv", model=model, **cpu)), read_csv(table)
        np.testing.assert_allclose(*([float(row["score:0"]) for row in each] for each in (ours, theirs)), atol=0.02)


def test_search_by_torch_equals_the_compiled_one(monkeypatch):
    monkeypatch.setattr(device_search, "_ROWS", 70)
    monkeypatch.setattr(device_search, "_QUERIES", 4)
    corpus, queries = np.split(np.random.default_rng(0).normal(size=(160, 32)).astype(np.float16), [150])
    for count in (20, 500):
        found = device_search.DeviceSearch(corpus, torch.device("cpu")).nearest(queries, count, 1)
        np.testing.assert_array_equal(found, search.nearest(queries, corpus, count, 1))


def test_one_core_fills_batches_of_one_shape_while_the_device_works():
    batches = []

    def device(batch):
        batches.append(batch)
        time.sleep(0.05)
        return 2 * batch

    batcher = Batcher(device, 8)
    results = in_order(lambda i: batcher([np.array(i), np.array(-i)]), range(1, 41), jobs=1, waiting=16)
    assert list(results) == [[2 * i, -2 * i] for i in range(1, 41)]
    assert {batch.shape for batch in batches} == {(8,)}
    assert any(batch.all() for batch in batches)


def test_a_failure_on_the_device_reaches_every_thread():
    def device(_):
        time.sleep(0.02)
        raise MemoryError

    batcher = Batcher(device, 8)
    with pytest.raises(MemoryError):
        list(in_order(lambda i: batcher([np.array(i)]), range(40), jobs=1, waiting=16))


def test_waiting_threads_never_compute_beyond_the_jobs():
    computing, all_waiting = [], threading.Barrier(10, timeout=20)

    def work(item):
        with idle():
            all_waiting.wait()
        computing.append(item)
        time.sleep(0.005)
        seen = len(computing)
        computing.remove(item)
        return seen

    assert max(in_order(work, range(30), jobs=2, waiting=8)) <= 2


@pytest.fixture
def gpus(monkeypatch):
    """The compute capabilities of the GPUs that torch sees, to be filled in. It is built as for CUDA 13."""
    found = []
    for name in ("SLURM_JOB_GPUS", "SLURM_STEP_GPUS", "SLURM_GPUS_ON_NODE", "CUDA_VISIBLE_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: bool(found))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(found))
    monkeypatch.setattr(
        torch.cuda, "get_device_capability", lambda device: found[getattr(device, "index", device) or 0]
    )
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["sm_75", "sm_80", "sm_90a", "sm_120", "compute_120"])
    return found


def test_a_gpu_without_kernels_is_passed_over_or_refused(gpus):
    gpus.append((7, 0))
    assert choose_device("auto").type == "cpu"
    with pytest.raises(mmil.InputError, match=r"no kernels for GPU 0, of compute capability 7\.0"):
        choose_device("cuda")
    gpus += [(8, 9), (13, 0)]
    assert (choose_device("auto").index, choose_device("cuda:2").index) == (1, 2)


def test_each_gpu_is_asked_about_its_own_bfloat16(gpus):
    gpus += [(7, 5), (8, 0)]
    assert [choose_precision("auto", choose_device(f"cuda:{i}")) for i in (0, 1)] == [torch.float32, torch.bfloat16]


def test_a_job_that_was_granted_a_gpu_never_falls_back(gpus, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_GPUS", "0")
    with pytest.raises(mmil.InputError, match=r"granted a GPU, but torch .* finds no"):
        choose_device("auto")
    assert choose_device("cpu").type == "cpu"


@pytest.mark.skipif(not has_onednn(torch.device("cpu")), reason="not an x86 processor")
def test_bfloat16_without_its_instructions_is_one_line(tiny_backbone):
    photo("a.png", [], 0)
    command = "extract", "a.png", "--features", tiny_backbone, "--precision", "bfloat16", "-o", "f.h5"
    done = cli(*command, status=2, env=os.environ | {"ONEDNN_MAX_CPU_ISA": "AVX2"})
    assert "--precision bfloat16: this processor lacks" in done.stderr.splitlines()[-1]

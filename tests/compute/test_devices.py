"""The paths that a GPU takes, as far as they can be run without one."""

import json
import shlex
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import arrays, read_csv, write_csv, write_vectors

import mmil
from mmil.compute.batching import Batcher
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

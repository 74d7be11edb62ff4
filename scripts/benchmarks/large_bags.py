"""Slide-sized bags: peak memory of both learners, and an epoch of attention MIL beside torchmil's ABMIL.

    python scripts/benchmarks/large_bags.py [BAGS]

Each bag is 20,000 x 1,024 float16, so the default 200 take 16 GB of disk with their store. Needs torchmil.
"""

import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from measuring import mmil_afresh
from torchmil.models import ABMIL

import mmil

count, rng = int(sys.argv[1]) if len(sys.argv) > 1 else 200, np.random.default_rng(0)
with tempfile.TemporaryDirectory() as name:
    folder, noise = Path(name), rng.standard_normal((40_000, 1024), np.float32).astype(np.float16)
    for i in range(count):
        bag = noise[rng.permutation(len(noise))[:20_000]]
        bag[:200, :32] += 2 * (i % 2)
        (folder / f"bags/{i % 2}").mkdir(parents=True, exist_ok=True)
        np.save(folder / f"bags/{i % 2}/{i}.npy", bag)
    features, out = folder / "features.h5", folder / "out.h5"
    print(f"import: {mmil_afresh('import', folder / 'bags', out=features).peak_gb:.2f} GB")
    shutil.rmtree(folder / "bags")
    split = mmil.split(features, folder / "split.csv", test_fraction=0.05)
    run = mmil_afresh("learn-codebook", features, "--split", split, out=out)
    print(f"learn-codebook: {run.peak_gb:.2f} GB, {run.seconds:.0f} s", flush=True)
    run = mmil_afresh("train-classifier", features, "--split", split, "--epochs", 2, out=out)
    print(f"train-classifier, 2 epochs: {run.peak_gb:.2f} GB, {run.seconds:.0f} s", flush=True)
    sizes = "--hidden", 0, "--attention", 128
    one, three = (mmil_afresh("train-classifier", features, *sizes, "--epochs", n, out=out).seconds for n in (1, 3))

ours = (three - one) / 2
model = ABMIL((1024,), att_dim=128, gated=True)
optimiser, bag = torch.optim.AdamW(model.parameters()), torch.from_numpy(noise[:20_000]).float()[None]
times = []
for _ in range(22):  # its bags wait in memory as float32, where mmil's are read from the store
    times.append(time.perf_counter())
    optimiser.zero_grad()
    sum(model.compute_loss(torch.ones(1), bag)[1].values()).backward()
    optimiser.step()
theirs = (time.perf_counter() - times[2]) / 20 * count
print(f"an epoch: mmil {ours:.1f} s, torchmil {theirs:.1f} s, {theirs / ours:.2f}x")

"""Accuracy, time and peak memory of `mmil run` on 15 Scene: 100 training images a class, five splits.

python scripts/benchmarks/scene15.py SCENE15_FOLDER [OPTION OF RUN]...
"""

import json
import sys
import tempfile

import numpy as np
from measuring import timed

accuracies = []
with tempfile.TemporaryDirectory() as folder:
    for seed in range(5):
        run = timed("-m", "mmil", "run", *sys.argv[1:], "--per-class", 100, "--seed", seed, "--json", "-o", folder)
        accuracies.append(100 * json.loads(run.output)["mean_class_accuracy"])
        print(f"seed {seed}: {accuracies[-1]:.2f}%, {run.seconds:.0f} s, {run.peak_gb:.2f} GB", flush=True)
print(f"mean class accuracy {np.mean(accuracies):.2f} +- {np.std(accuracies, ddof=1):.2f}")

"""10-fold accuracy on the five classic multiple-instance data sets.

python scripts/benchmarks/classic.py FOLDER_OF_PRTOOLS_FILES network|misvm|gaussian [REPEATS [SEED]]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

import mmil

accuracies, (repeats, seed) = [], map(int, [*sys.argv[3:], *("5", "0")[len(sys.argv) - 3 :]])
learner = {"classifier": "misvm", "kernel": "gaussian"} if sys.argv[2] == "gaussian" else {"classifier": sys.argv[2]}
with tempfile.TemporaryDirectory() as folder:
    for name in ("musk1", "musk2", "elephant", "fox", "tiger"):
        features = mmil.import_(Path(sys.argv[1], f"{name}.mat"), Path(folder, "features.h5"))
        result = mmil.cross_validate(features, folds=10, repeats=repeats, seed=seed, **learner)
        accuracies.append(100 * result["accuracy"])
        print(f"{name}: {accuracies[-1]:.1f} +- {100 * result['deviations']['accuracy']:.1f}", flush=True)
print(f"mean: {np.mean(accuracies):.2f}")

"""The dense solver's objective beside LIBLINEAR's, on the same problems: each class's first MMDL iteration.

python scripts/benchmarks/solver.py SCENE15_FOLDER IMAGES_PER_CLASS
"""

import sys
import tempfile
from pathlib import Path

import h5py
from measuring import subset

import mmil

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    data = subset(Path(sys.argv[1]), int(sys.argv[2]), folder / "data")
    features = mmil.extract(data, folder / "features.h5", features="paper")
    for condition in (True, False):
        objectives = []
        for solver in ("dense", "liblinear"):  # one seed gives both the same clusters and the same draw
            out = mmil.learn_codebook(
                features, folder / "codebook.h5", iterations=1, solver=solver, condition=condition
            )
            with h5py.File(out) as store:
                objectives.append(store["codes/objective"][:, 0])
        ratio = objectives[0] / objectives[1]
        print(f"condition={condition}: ours / LIBLINEAR's from {ratio.min():.4f} to {ratio.max():.4f}")

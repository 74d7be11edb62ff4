"""The whole `mmil learn-codebook` command beside the solver time alone of the paper's loop on LIBLINEAR.

python scripts/benchmarks/codebook.py SCENE15_FOLDER BASELINE_liblinear_codebook.py IMAGES_PER_CLASS
"""

import sys
import tempfile
from pathlib import Path

from measuring import mmil_afresh, subset, timed

import mmil

data, baseline, per_class = Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3])
with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    features, out = folder / "features.h5", folder / "codebook.h5"
    mmil.extract(subset(data, per_class, folder / "data"), features, features="paper")
    mmil_afresh("learn-codebook", features, "--iterations", 2, "--memory", 0.01, out=out)  # compiles
    one, two = (mmil_afresh("learn-codebook", features, out=out, cores=cores).seconds for cores in (1, 2))
    plain = mmil_afresh("learn-codebook", features, "--no-condition", out=out, cores=1).seconds
    theirs = float(timed(baseline, features, cores=1).output) * len(mmil.info(features)["classes"])
print(f"LIBLINEAR's solver             {theirs:.0f} s")
print(f"mmil, one core                 {one:.1f} s, {theirs / one:.1f}x")
print(f"mmil, two cores                {two:.1f} s, {one / two:.2f}x of one")
print(f"mmil --no-condition, one core  {plain:.1f} s, {theirs / plain:.1f}x")

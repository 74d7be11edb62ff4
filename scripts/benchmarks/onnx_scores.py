"""How far the scores of an exported model, under ONNX Runtime, lie from those of `predict`.

python scripts/benchmarks/onnx_scores.py model.h5 IMAGE...
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image, ImageOps

import mmil

model, *paths = sys.argv[1:]
with tempfile.TemporaryDirectory() as folder:
    session = onnxruntime.InferenceSession(mmil.export(model, Path(folder, "model.onnx"), format="onnx"))
images = (np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB")) for path in paths)
theirs = np.array([session.run(["scores"], {"image": image})[0] for image in images])
for precision in ("float32", "auto"):
    ours = [[*result.scores.values()] for result in mmil.load(model, precision=precision).predict(paths)]
    apart = np.abs(theirs - ours).max(axis=1)
    print(f"--precision {precision}: at most {apart.max():.4f} in {len(apart)} images, median {np.median(apart):.4f}")

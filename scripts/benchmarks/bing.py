"""`mmil propose --method bing` beside OpenCV's BING: time on one core, and recall on the test images.

    python scripts/benchmarks/bing.py VOC_FOLDER OPENCV_MODEL_FOLDER PYTHON_WITH_OPENCV_CONTRIB

OpenCV's contrib wheel cannot share an environment with the plain one, hence the second interpreter.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from measuring import mmil_afresh

import mmil
from mmil.data.voc import read_voc
from mmil.evaluation.localisation import first_matches, recall_figures

OPENCV = """
import cv2, json, sys, time
cv2.setNumThreads(1)
bing = cv2.saliency.ObjectnessBING_create()
bing.setTrainingPath(sys.argv[1])
bing.setBBResDir(sys.argv[2])
start = time.process_time()
boxes = [bing.computeSaliency(cv2.imread(path))[1].reshape(-1, 4)[:1000].tolist() for path in sys.argv[3:]]
json.dump([time.process_time() - start, boxes], open(sys.argv[2] + "/opencv.json", "w"))
"""

voc, model, python = Path(sys.argv[1]), *sys.argv[2:]
catalog = read_voc(voc)
tests = [bag for bag in catalog.bags if bag.split == "test"]
with tempfile.TemporaryDirectory() as folder:
    out = Path(folder, "regions.h5")
    mmil_afresh("propose", voc / tests[0].name, "--method", "bing", out=out)  # compiles
    ours = mmil_afresh("propose", voc, "--method", "bing", out=out, cores=1).seconds / len(catalog.bags)
    print(f"mmil    {1000 * ours:.1f} ms an image, recall {mmil.evaluate(out)['recall_by_boxes']}")
    subprocess.run(
        [python, "-c", OPENCV, model, folder, *(voc / bag.name for bag in tests)], capture_output=True, check=True
    )
    seconds, boxes = json.loads(Path(folder, "opencv.json").read_text())
ranks = [
    rank
    for bag, found in zip(tests, boxes, strict=True)
    for rank in first_matches(bag, np.array(found) - [1, 1, 0, 0], np.zeros(len(found)), (0.5, 0.7))
]
theirs = seconds / len(tests)
print(f"OpenCV  {1000 * theirs:.1f} ms an image, recall {recall_figures(np.array(ranks), (0.5, 0.7), 1000)}")
print(f"{theirs / ours:.1f}x")

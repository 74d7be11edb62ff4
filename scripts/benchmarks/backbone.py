"""DINOv2-small in mmil and in other runtimes at their default precision: processor time on one thread, in turns.

    python scripts/benchmarks/backbone.py [--avx2] MODEL PHOTO...        needs onnx, onnxruntime and openvino

The others get a square of 448 pixels that is ready. mmil is timed on such a square, from the file to the rows of its
bag, and from the file to MODEL's labels and objects. --avx2 holds mmil, its libraries and OpenVINO to AVX2, and leaves
out ONNX Runtime, which has no such setting.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

if avx2 := "--avx2" in sys.argv:
    sys.argv.remove("--avx2")
    os.environ |= {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+f16c,+bmi,+bmi2"}
    os.environ |= {"ONEDNN_MAX_CPU_ISA": "AVX2", "ATEN_CPU_CAPABILITY": "avx2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}
    os.environ |= {"OPENBLAS_CORETYPE": "Haswell", "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR"}

import numpy as np
import onnxruntime
import openvino
import torch
from PIL import Image

import mmil
from mmil.features.backbones.backbone import library_model
from mmil.features.backbones.extractor import BackboneExtractor, Hardware
from mmil.features.backbones.settings import BACKBONE, SIZE, backbone_settings, locate_again
from mmil.images.pictures import Picture

torch.set_num_threads(1)
torch.set_grad_enabled(False)
settings = backbone_settings(BACKBONE, None, 1, crop=False)
ours, model = BackboneExtractor(settings, Hardware("cpu"), {}), mmil.load(sys.argv.pop(1), device="cpu")
plain, example = library_model(locate_again(settings), settings).module, torch.zeros(1, 3, SIZE, SIZE)
plain(example)  # resizes the positions once, so that the graph holds them as a constant
torch.onnx.export(plain, (example,), graph := Path(tempfile.mkdtemp(), "f.onnx"), input_names=["x"], dynamo=False)

hints = {"INFERENCE_NUM_THREADS": 1} | ({"INFERENCE_PRECISION_HINT": "f32"} if avx2 else {})
compiled = openvino.Core().compile_model(graph, "CPU", hints)
options = onnxruntime.SessionOptions()
options.intra_op_num_threads = 1
session = onnxruntime.InferenceSession(graph, options)
graph.unlink()
runs = {
    "mmil, the network": lambda path, square, x: ours.backbone([square]),
    "mmil, from the file": lambda path, square, x: ours(Picture.of(path), None),
    "mmil, model.predict": lambda path, square, x: model.predict([path]),
    "OpenVINO": lambda path, square, x: compiled(x),
    "transformers": lambda path, square, x: plain(torch.from_numpy(x)),
    **({} if avx2 else {"ONNX Runtime": lambda path, square, x: session.run(None, {"x": x})}),
}

seconds = {name: [] for name in runs}
for path in map(Path, [sys.argv[1], *sys.argv[1:]]):  # the first turn warms up
    square = np.asarray(Image.open(path).convert("RGB").resize((SIZE, SIZE), Image.BICUBIC))
    standardised = (square / 255 - settings["normalisation"]["mean"]) / settings["normalisation"]["std"]
    x = np.ascontiguousarray(standardised.transpose(2, 0, 1)[None], np.float32)
    for name, run in runs.items():
        start = time.process_time()
        run(path, square, x)
        seconds[name].append(time.process_time() - start)
medians = {name: np.median(values[1:]) for name, values in seconds.items()}
fastest = min(value for name, value in medians.items() if not name.startswith("mmil"))
for name, value in medians.items():
    print(f"{name}: {1000 * value:.0f} ms an image, {fastest / value:.2f}x the fastest other runtime")

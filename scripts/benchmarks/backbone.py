"""`mmil extract --features dinov2-small` beside a plain transformers loop at the same size, on a GPU or all cores.

    python scripts/benchmarks/backbone.py FOLDER_OF_JPEGS [IMAGES]

mmil's time is the whole command, with start-up and the store. The loop's is its steady state alone.
"""

import os
import sys
import tempfile
import time
from pathlib import Path

import h5py
import numpy as np
import torch
from measuring import mmil_afresh
from PIL import Image
from transformers import AutoModel

from mmil.features.backbones.settings import SIZE

images = sorted(Path(sys.argv[1]).glob("*.jpg"))[: int(sys.argv[2]) if len(sys.argv) > 2 else 300]
torch.set_num_threads(len(os.sched_getaffinity(0)))
device, step = ("cuda", 32) if torch.cuda.is_available() else ("cpu", 4)


def plain_loop(dtype, paths):
    """Images a second, and the tokens."""
    model, tokens = AutoModel.from_pretrained("facebook/dinov2-small", dtype=dtype).to(device), []
    for first in [0, *range(0, len(paths), step)]:  # the first batch warms up
        if first == 0:
            start, tokens = time.perf_counter(), []
        batch = [
            Image.open(path).convert("RGB").resize((SIZE, SIZE), Image.BICUBIC) for path in paths[first : first + step]
        ]
        pixels = (np.array(batch) / 255 - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225)
        with torch.inference_mode():
            output = model(torch.tensor(pixels, dtype=dtype, device=device).permute(0, 3, 1, 2))
            tokens.append(output.last_hidden_state[:, 1:].float().cpu())
    return len(paths) / (time.perf_counter() - start), torch.cat(tokens).flatten(0, 1)


loops = {name: plain_loop(getattr(torch, name), images[: 8 * step]) for name in ("float32", "bfloat16")}
with tempfile.TemporaryDirectory() as folder:
    table, out = Path(folder, "images.csv"), Path(folder, "features.h5")
    for precision, count in (("bfloat16", 1), ("bfloat16", len(images)), ("float32", len(images) // 2)):
        table.write_text("\n".join(["path", *(str(path.resolve()) for path in images[:count])]))
        rate = count / mmil_afresh("extract", table, "--precision", precision, out=out).seconds
        if count > 1:  # the first run compiles
            with h5py.File(out) as store:
                ours = torch.tensor(store["instances/features"][: len(loops["float32"][1])]).float()
            cosine = torch.cosine_similarity(ours, loops["float32"][1])
            ratios = ", ".join(f"{rate / loop:.2f}x the {name} loop ({loop:.2f})" for name, (loop, _) in loops.items())
            print(f"{precision}: {rate:.2f} images a second, {ratios}")
            print(f"  token cosine: mean {cosine.mean():.4f}, 0.1st percentile {cosine.quantile(0.001):.4f}")

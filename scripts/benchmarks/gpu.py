"""`mmil extract` on a GPU beside batched bfloat16 loops of transformers, and its tokens beside the CPU's.

    python scripts/benchmarks/gpu.py PHOTOS WORK [IMAGES]

PHOTOS is a folder of JPEGs, which are repeated to make 10,000 IMAGES. Each side reads the files and writes every token
to HDF5. The loops take squares of 448 pixels, in batches of 32, and write float16 with no checksum. One prepares the
images itself, on a tenth of them, and the other has a DataLoader with a worker on each core. The last columns leave out
start-up, which is taken to be the time for 64 images.
"""

import os
import sys
from pathlib import Path

import h5py
import numpy as np
from measuring import mmil_afresh, repeated, timed
from PIL import Image

NAME, SIZE, BATCH, FEW = "facebook/dinov2-small", 448, 32, 64


class Photos:
    def __init__(self, folder):
        self.paths = sorted(Path(folder).glob("*/*.jpg"))

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, index):
        return np.array(Image.open(self.paths[index]).convert("RGB").resize((SIZE, SIZE), Image.BICUBIC))


def loop(folder, out, workers):
    import torch
    import transformers

    transformers.logging.disable_progress_bar()
    model, photos = transformers.AutoModel.from_pretrained(NAME, dtype=torch.bfloat16).cuda(), Photos(folder)
    mean, std = (255 * torch.tensor(each).cuda() for each in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))
    forked = "fork" if workers else None
    batches = torch.utils.data.DataLoader(
        photos, BATCH, num_workers=workers, pin_memory=True, multiprocessing_context=forked
    )
    with h5py.File(out, "w") as file, torch.inference_mode():
        tokens = file.create_dataset("tokens", (len(photos), 1 + (SIZE // 14) ** 2, 384), np.float16)
        for number, batch in enumerate(batches):
            pixels = ((batch.cuda(non_blocking=True) - mean) / std).permute(0, 3, 1, 2).bfloat16()
            tokens[number * BATCH : (number + 1) * BATCH] = model(pixels).last_hidden_state.half().cpu().numpy()
        file.flush()
        os.fsync(file.id.get_vfd_handle())  # as mmil does


def compare(photos, work, images):
    from mmil.compute.threads import available_cores
    from mmil.stores.reading import Store

    out = work / "out.h5"
    folders = {count: repeated(photos, count, 2, work / f"photos-{count}") for count in (FEW, images // 10, images)}

    def by_loop(folder, workers):
        out.unlink(missing_ok=True)
        os.sync()
        return timed(__file__, "--loop", folder, out, workers)

    sides = {
        "mmil": (images, lambda folder: mmil_afresh("extract", folder, "--device", "cuda", out=out)),
        "a plain loop": (images // 10, lambda folder: by_loop(folder, 0)),
        "a loop with workers": (images, lambda folder: by_loop(folder, available_cores())),
    }
    sides["mmil"][1](folders[FEW])  # compiles, and fills the page cache
    for name, (count, run) in sides.items():
        start, whole = run(folders[FEW]).seconds, run(folders[count]).seconds
        rate = (count - FEW) / (whole - start)
        print(
            f"{name}: {count} images in {whole:.1f} s; {start:.1f} s of start-up, then {rate:.0f} a second", flush=True
        )

    def tokens(*options):
        mmil_afresh("extract", folders[FEW], *options, out=out)
        with Store(out) as store:
            return np.vstack([store.read(i).rows["instances/features"] for i in range(FEW)]).astype(np.float32)

    exact = tokens("--device", "cpu", "--precision", "float32")
    for precision in ("float32", "auto"):
        found = tokens("--device", "cuda", "--precision", precision)
        cosines = (found * exact).sum(1) / np.linalg.norm(found, axis=1) / np.linalg.norm(exact, axis=1)
        agreement = f"cosine {cosines.mean():.5f}, first percentile {np.percentile(cosines, 1):.4f}"
        print(f"--precision {precision} beside the CPU's float32: {agreement}, within {abs(found - exact).max():.3f}")


if __name__ == "__main__":
    if sys.argv[1] == "--loop":
        loop(sys.argv[2], sys.argv[3], int(sys.argv[4]))
    else:
        compare(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]) if sys.argv[3:] else 10_000)

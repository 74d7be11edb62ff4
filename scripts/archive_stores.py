"""Write one tiny store of each kind, for later releases to open: archive_stores.py tests/archive/format-N

The models' predictions are kept beside them. The pictures are drawn here, and the backbone's weights are random.
"""

import contextlib
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from transformers import Dinov2Config, Dinov2Model

import mmil
from mmil.stores.kinds import KINDS

COLOURS = {"tomato": (220, 40, 40), "leaf": (40, 200, 60)}


def make_inputs() -> None:
    Path("pictures").mkdir()
    rng = np.random.default_rng(0)
    lines = ["path,label,caption,group,split", "pictures/gone.png,leaf,A leaf,g,train"]
    for name, colour in COLOURS.items():
        for i in range(8):
            greys = rng.integers(40, 200, (6, 8, 1), np.uint8)  # so that no two pictures are near-copies
            pixels = greys.repeat(8, 0).repeat(8, 1).repeat(3, 2)
            pixels[8:32, 4 * i : 4 * i + 24] = colour
            Image.fromarray(pixels).save(f"pictures/{name}{i}.png")
            lines.append(f"pictures/{name}{i}.png,{name},A {name} on a wall,{name}{i},{'train' if i < 6 else 'test'}")
    Path("data.csv").write_text("\n".join(lines))
    Path("words.txt").write_text("tomato 1 0 0\nleaf 0 1 0\nwall 0 0 1\n")
    Path("bags.csv").write_text("1,a,1.5,2\n1,a,3,4\n0,b,5,6\n")
    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=8, num_hidden_layers=1, num_attention_heads=1, image_size=32, patch_size=8)
    Dinov2Model(config).save_pretrained("backbone")


def make_stores() -> None:
    mmil.import_("bags.csv", "imported.h5")
    mmil.extract(mmil.propose("data.csv", "regions.h5"), "features.h5", features="lab")
    mmil.learn_codebook("features.h5", "codebook.h5", clusters=1)
    mmil.encode("features.h5", "encodings.h5", codebook="codebook.h5", levels=2)
    mmil.train_classifier("encodings.h5", "svm.h5")
    mmil.predict("encodings.h5", "svm.csv", model="svm.h5")
    mmil.cross_validate("features.h5", folds=2, method="kmeans", words="4", out="sweep.h5")
    mmil.extract("data.csv", "tokens.h5", features="backbone", size=32, precision="float32")
    mmil.choose_scale("data.csv", "scale.h5", features="backbone")
    mmil.crawl_keywords(
        "tokens.h5", "keywords.h5", source="data.csv", index="corpus.h5", neighbours=2, word_vectors="words.txt"
    )
    mmil.train_classifier(["tokens.h5", "keywords.h5"], "joint.h5", hidden=0)
    mmil.predict(["tokens.h5", "keywords.h5"], "joint.csv", model="joint.h5", boxes="joint-boxes.csv")
    mmil.predict(["tokens.h5", "keywords.h5"], "predictions.h5", model="joint.h5")
    mmil.pair_regions("tokens.h5", "keywords.h5", "pairs.h5", model="joint.h5")


def make_shards() -> None:
    for i in range(2):
        mmil.extract("regions.h5", f"shards/features.{i}.h5", features="lab", shard=f"{i}/2")
        mmil.learn_codebook("features.h5", f"shards/codebook.{i}.h5", clusters=1, shard=f"{i}/2")
        mmil.predict(["tokens.h5", "keywords.h5"], f"shards/predictions.{i}.h5", model="joint.h5", shard=f"{i}/2")
        mmil.predict("encodings.h5", f"shards/svm.{i}.csv", model="svm.h5", shard=f"{i}/2")


def require_every_kind() -> None:
    written = {mmil.info(path)["kind"] for path in Path().rglob("*") if path.suffix in (".h5", ".shard")}
    if missing := KINDS.keys() - written - {"checkpoint"}:  # a checkpoint lasts only until its fit ends
        sys.exit(f"no store of the kinds {sorted(missing)}")


target = Path(sys.argv[1]).resolve()
with tempfile.TemporaryDirectory(prefix="mmil-") as folder, contextlib.chdir(folder):
    make_inputs()
    make_stores()
    make_shards()
    require_every_kind()
    shutil.copytree(folder, target, ignore=shutil.ignore_patterns("backbone", "words.txt", "bags.csv"))

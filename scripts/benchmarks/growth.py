"""How time and memory grow from 4,500 to 45,000 images: growth.py PHOTOS WORK

PHOTOS is a folder of JPEGs, which are repeated with a few bytes appended, so that none is a copy. WORK needs 15 GB.
"""

import sys
import tempfile
from pathlib import Path

from measuring import mmil_afresh, repeated

for images in (4_500, 45_000):
    with tempfile.TemporaryDirectory(dir=sys.argv[2]) as folder:
        data, features, codebook = (Path(folder, name) for name in ("data", "features.h5", "codebook.h5"))
        repeated(Path(sys.argv[1]), images, 15, data)
        took = {"extract": mmil_afresh("extract", data, "--features", "lab", out=features)}
        mmil_afresh("learn-codebook", features, "--iterations", 1, "--memory", 0.02, out=codebook)
        took["encode"] = mmil_afresh("encode", features, "--codebook", codebook, out=Path(folder, "encodings.h5"))
        for name, each in took.items():
            print(f"{images:,} images, {name}: {each.seconds:.1f} s, {each.peak_gb:.2f} GB", flush=True)
        print(f"  features: {features.stat().st_size / 1e9:.1f} GB")

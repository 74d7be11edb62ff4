"""Small data sets, and ways to call mmil and read its files without its own code."""

import csv
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from forked_commands import run_forked
from PIL import Image

SHARED = Path(__file__).resolve().parents[2] / "shared/data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the real data in ../shared/data is absent")

PATTERNS = {
    "bars": lambda y, x: np.sin(x),
    "dots": lambda y, x: np.sin(x / 2) * np.sin(y / 2),
    "lines": lambda y, x: np.sin(y),
}


def picture(path, patterns=(), seed=0, size=(112, 96), mode="L"):
    """Noise with a 44-pixel square of each named pattern."""
    rng = np.random.default_rng(seed)
    pixels = rng.normal(128, 12, size[::-1])
    for i, name in enumerate(patterns):
        top, left = rng.integers(size[1] - 44), rng.integers(size[0] - 44) if len(patterns) == 1 else 60 * i
        pixels[top : top + 44, left : left + 44] += 90 * PATTERNS[name](*np.mgrid[:44, :44])
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).convert(mode).save(path)
    return path


def class_folders(root, per_class=8, classes=tuple(PATTERNS), seed=0):
    for c, name in enumerate(classes):
        for i in range(per_class):
            picture(root / name / f"{i}.png", [name] if name in PATTERNS else [], [seed, c, i])
    return root


def cli(*arguments, status=0, **options):
    """With any of `subprocess.run`'s options, the program starts from nothing."""
    words = [*map(str, arguments)]
    if options:
        done = subprocess.run([sys.executable, "-m", "mmil", *words], capture_output=True, text=True, **options)
    else:
        done = run_forked(words)
    assert done.returncode == status, done.stderr
    return done


def arrays(path):
    found = {}

    def collect(name, item):
        if isinstance(item, h5py.Dataset):
            found[name] = item.asstr()[()] if item.dtype.kind in "OS" else item[()]

    with h5py.File(path) as file:
        file.visititems(collect)
    return found


def assert_same_arrays(one, other):
    one, other = arrays(one), arrays(other)
    assert one.keys() == other.keys()
    for name in one:
        np.testing.assert_array_equal(one[name], other[name], err_msg=name)


def rows_by_bag(path, column="instances/features"):
    store = arrays(path)
    return dict(zip(store["bags/name"], np.split(store[column], store["bags/offsets"][1:-1]), strict=True))


def read_csv(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write_csv(path, *rows):
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def stamp(path):
    return path.stat().st_ino, path.stat().st_mtime_ns


SHAPES = {"bars": (220, 40, 40), "dots": (40, 60, 220), "lines": (40, 200, 60)}


def photo(path, names, seed, side=112):
    """Grey noise with a coloured, patterned square for each name. Returns their boxes."""
    rng = np.random.default_rng(seed)
    pixels, boxes = np.repeat(rng.normal(128, 25, (side // 8, side // 8, 1)), 3, axis=2).repeat(8, 0).repeat(8, 1), []
    for name, column in zip(names, rng.permutation(2), strict=False):
        x, y = 56 * column + rng.integers(12), rng.integers(side - 44)
        pixels[y : y + 44, x : x + 44] = 30 * PATTERNS[name](*np.mgrid[:44, :44])[..., None] + SHAPES[name]
        boxes.append((x, y, x + 44, y + 44))
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path)
    return boxes


def voc_folder(root, count):
    """Images of bars, dots or both; the last quarter is `val`. The lists have Windows line ends."""
    (root / "Annotations").mkdir(parents=True)
    (root / "ImageSets/Main").mkdir(parents=True)
    for i in range(count):
        names = [["bars"], ["dots"], ["bars", "dots"]][i % 3]
        objects = "".join(
            f"<object><name>{name}</name><bndbox><xmin>{x0 + 1}</xmin><ymin>{y0 + 1}</ymin>"
            f"<xmax>{x1}</xmax><ymax>{y1}</ymax></bndbox></object>"
            for name, (x0, y0, x1, y1) in zip(names, photo(root / f"JPEGImages/{i}.png", names, i), strict=True)
        )
        (root / f"Annotations/{i}.xml").write_text(f"<annotation>{objects}</annotation>")
    for name, ids in (("train", range(count * 3 // 4)), ("val", range(count * 3 // 4, count))):
        (root / f"ImageSets/Main/{name}.txt").write_bytes("".join(f"{i}\r\n" for i in ids).encode())
    return root


def write_vectors(path):
    """A GloVe file of random vectors for the nouns that the tests' captions use."""
    rng = np.random.default_rng(0)
    words = ["tomato", "berry", "leaf", "wall", "view", "london", "hat", "dog", "zebra"]
    Path(path).write_text("".join(f"{word} {' '.join(map(str, rng.normal(size=16)))}\n" for word in words))
    return path

"""A store of predictions with made-up objects, whose masks are known pixel by pixel."""

from pathlib import Path

import numpy as np
from PIL import Image as Pillow

from mmil.compute.digests import digest_of
from mmil.data.catalog import Bag, Catalog, Image, Skipped
from mmil.geometry.masks import Objects
from mmil.stores.contents import Header
from mmil.stores.writing import Writer

SIZE = 60, 40
CLASSES = ["no", 'a<b>&"c": é']  # YAML would read the first as false
RING = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], bool)
PIECES = np.array([[1, 0, 0, 1], [1, 0, 0, 0]], bool)
FULL = np.ones((1, 1), bool)
# class, score, box, believed, mask
OBJECTS = [(1, 0.6, (20, 0, 60, 40), 1, PIECES), (0, 0.9, (0, 5, 30, 35), 1, RING), (0, 0.1, (40, 25, 60, 40), 0, FULL)]


def pixels():
    """The masks of OBJECTS in the whole image, best first."""
    ring, pieces, faint = np.zeros((3, 40, 60), bool)
    ring[5:35, :30], ring[15:25, 10:20] = True, False
    pieces[:, 20:30] = pieces[:20, 50:] = faint[25:, 40:] = True
    return ring, pieces, faint


def objects_of(things, image=0):
    classes, scores, boxes, believed = (np.array([thing[i] for thing in things]) for i in range(4))
    return Objects(
        classes, scores, boxes.reshape(-1, 4), np.full(len(things), image), believed > 0, [t[4] for t in things]
    )


def store_of(things=None, path="p.h5", size=SIZE, classes=CLASSES, ids=None, category_ids=None, bags=None):
    """`things` are the objects by image path. The images are written below data/, unless they are there."""
    things = {"x/a.png": OBJECTS, "b.png": []} if things is None else things
    root, writer, images = Path("data").absolute(), Writer(Path(path), "predictions"), {}
    root.mkdir(exist_ok=True)
    for number, name in enumerate(things):
        if not (file := root / name).exists():
            file.parent.mkdir(parents=True, exist_ok=True)
            Pillow.new("RGB", size, (128, 128, 128 + number % 100)).save(file)
        digest = digest_of(file.read_bytes())
        images[name] = Image(name, digest=digest, size=size, coco_id=ids and ids[number])
    bags = bags or [[name] for name in things]
    for names in bags:
        each = [objects_of(things[name], position).rows() for position, name in enumerate(names)]
        rows = {key: np.concatenate([part[key] for part in each]) for key in each[0]}
        found = np.isin(range(len(classes)), rows["objects/class"][rows["objects/believed"] > 0])[None]
        writer.append(rows | {"bags/scores": found * 1.0, "bags/predicted": found.astype(np.int8)})
    listed = [Bag(f"bag{i}", tuple(images[name] for name in names), digest=str(i)) for i, names in enumerate(bags)]
    labels, skipped = np.zeros((len(bags), len(classes)), np.int8), [Skipped("bad.jpg", "cut short", "bad.jpg")]
    catalog = Catalog(str(root), classes, listed, labels, "", skipped, category_ids=category_ids or {})
    writer.finish(Header("predictions", {"predict": {"classes": len(classes), "objects": True}}), catalog)
    return Path(path)

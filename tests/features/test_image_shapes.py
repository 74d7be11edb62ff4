"""Images keep their shape: token grids that are not square, through every stage that reads one."""

import numpy as np
import pytest
from helpers import arrays, assert_same_arrays, read_csv, write_csv
from PIL import Image

import mmil
from mmil.geometry.boxes import iou

SIZES = [(224, 56), (56, 224), (112, 112)]  # at --size 112: 32 x 8, 8 x 32 and 16 x 16 tokens
COLOURS = {"blue": (40, 60, 220), "red": (220, 40, 40)}


def shaped(path, size, label, seed):
    """Grey noise with a square of the label's colour. Returns its box."""
    rng = np.random.default_rng(seed)
    image = Image.fromarray(rng.integers(100, 156, size[::-1], np.uint8)).convert("RGB")
    x, y = (int(rng.integers(side - 36)) for side in size)
    if label:
        image.paste(COLOURS[label], (x, y, x + 36, y + 36))
    image.save(path)
    return x, y, x + 36, y + 36


@pytest.fixture(scope="module")
def bursts(tmp_path_factory, tiny_backbone):
    """Bags of three shapes, of which one image holds the object; their features; and each bag's image and box."""
    folder, rows, truth = tmp_path_factory.mktemp("bursts"), [], {}
    for bag in range(18):
        label = [*COLOURS][bag % 2]
        for i, size in enumerate(SIZES):
            box = shaped(folder / f"{bag}_{i}.png", size, label * (i == bag % 3), [bag, i])
            rows.append((f"{bag}_{i}.png", label, f"b{bag}", "train" if bag < 12 else "test"))
            truth |= {f"b{bag}": (f"{bag}_{i}.png", label, box)} if i == bag % 3 else {}
    table = write_csv(folder / "t.csv", ("path", "label", "bag", "split"), *rows)
    return table, mmil.extract(table, folder / "f.h5", features=tiny_backbone, size=112), truth


def test_each_image_has_a_grid_of_its_own_shape_row_by_row(bursts):
    store = arrays(bursts[1])
    assert store["images/grid"].tolist() == [[32, 8], [8, 32], [16, 16]] * 18
    assert store["instances/image"][:768].tolist() == [0] * 256 + [1] * 256 + [2] * 256
    assert store["instances/boxes"][[1, 32, 255, 256 + 8, 511]].tolist() == [
        [7, 0, 14, 7],
        [0, 7, 7, 14],
        [217, 49, 224, 56],
        [0, 7, 7, 14],
        [49, 217, 56, 224],
    ]


@pytest.mark.parametrize("tiles", [1, 2])
def test_tokens_lie_where_their_boxes_say(tiny_backbone, tiles):
    box = shaped("wide.png", (224, 56), "red", 3)
    store = arrays(mmil.extract("wide.png", "f.h5", features=tiny_backbone, size=112, tiles=tiles))
    assert store["images/grid"].tolist() == [[32 * tiles, 8 * tiles]]
    boxes, tokens = store["instances/boxes"], store["instances/features"].astype(float)
    inside = (boxes[:, :2] >= box[:2]).all(axis=1) & (boxes[:, 2:] <= box[2:]).all(axis=1)
    outside = iou(boxes, np.array([box]))[:, 0] == 0
    likeness = tokens @ tokens[inside].mean(axis=0)
    assert likeness[inside].min() > likeness[outside].max()
    assert store["instances/pixels"][inside].mean(axis=(0, 1, 2)) == pytest.approx(COLOURS["red"], abs=8)


@pytest.mark.parametrize("options", [{}, {"finetune": True, "blocks": 1}])
def test_the_network_finds_the_image_and_the_box(bursts, options):
    table, features, truth = bursts
    model = mmil.train_classifier(features, "m.h5", epochs=3, **options)
    stored = read_csv(mmil.predict(features, "stored.csv", model=model, boxes="boxes.csv"))
    assert [row["label"] for row in stored] == [truth[row["name"]][1] for row in stored]
    for row in read_csv("boxes.csv"):
        image, label, box = truth[row["name"]]
        if row["class"] == label:
            assert row["image"] == image
            assert iou(np.array([[int(row[c]) for c in ("x0", "y0", "x1", "y1")]]), np.array([box])) > 0.5
    assert read_csv(mmil.predict(table, "fresh.csv", model=model)) == stored


def test_the_codebook_learns_from_windows_of_any_grid(bursts):
    codebook = mmil.learn_codebook(bursts[1], "c.h5", method="kmeans", words=8)
    model = mmil.train_classifier(mmil.encode(bursts[1], "e.h5", codebook=codebook), "m.h5")
    assert mmil.evaluate(bursts[0], model=model)["accuracy"] == 1


def test_segments_of_a_store_are_those_of_its_images_and_hold_the_object(bursts, tiny_backbone):
    table, features, truth = bursts
    stored = arrays(mmil.propose(features, "stored.h5", method="segments"))
    mmil.propose(table, "fresh.h5", method="segments", features=tiny_backbone, size=112)
    assert_same_arrays("stored.h5", "fresh.h5")
    assert (stored["instances/boxes"][:, 2:] <= np.array(SIZES)[stored["instances/image"]]).all()
    for name, start, end in zip(stored["bags/name"], stored["bags/offsets"], stored["bags/offsets"][1:], strict=False):
        its = stored["instances/image"][start:end] == int(name[1:]) % 3
        assert iou(stored["instances/boxes"][start:end][its], np.array([truth[name][2]])).max() > 0.5


@pytest.mark.parametrize("tiles", [1, 2])
def test_an_image_may_be_one_pixel_high_or_wide(bursts, tiny_backbone, tiles):
    model = mmil.load(
        mmil.train_classifier(
            mmil.extract(bursts[0], "f.h5", features=tiny_backbone, size=35, tiles=tiles), "m.h5", epochs=2
        )
    )
    for size in (300, 1), (1, 300), (1, 1):
        (result,) = model.predict([Image.new("RGB", size, COLOURS["red"])])
        assert np.isfinite([*result.scores.values()]).all()
        assert result.heat_map("red").shape == size[::-1]
        assert result.objects
        for found in result.objects:
            x0, y0, x1, y1 = found.box
            assert 0 <= x0 < x1 <= size[0]
            assert 0 <= y0 < y1 <= size[1]
            assert found.mask.any()

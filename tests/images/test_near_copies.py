import io

import numpy as np
import pytest
from helpers import SHARED, arrays, needs_shared, picture, read_csv, write_csv
from PIL import Image, ImageEnhance
from scipy.sparse import coo_array, csgraph

import mmil
from mmil.compute import neighbours
from mmil.data.catalog import Bag, Catalog
from mmil.data.catalog import Image as Listed
from mmil.data.samples import sample_pictures
from mmil.data.splits import units
from mmil.images.appearance import appearance
from mmil.images.near_copies import near_copies
from mmil.images.pictures import Picture


@pytest.fixture(scope="module")
def photos():
    return [sample.picture for sample in sample_pictures(5, 0)]


def looks(image, quality=90):
    image.save(file := io.BytesIO(), "JPEG", quality=quality)
    return appearance(Picture(file.getvalue()))


def chains(appearances, classes=None):
    member = np.zeros((len(appearances), 0), bool) if classes is None else np.eye(max(classes) + 1, dtype=bool)[classes]
    return near_copies(appearances, np.arange(len(appearances)), member).number.tolist()


def test_the_stored_form_is_upright_luma_row_by_row():
    image = Image.new("RGB", (200, 100), "blue")
    image.paste("red", (100, 0, 200, 50))
    image.save(file := io.BytesIO(), "PNG")
    grid = np.frombuffer(appearance(Picture(file.getvalue())), np.uint8).reshape(32, 32)
    assert grid[[4, 4, 28, 28], [4, 28, 4, 28]].tolist() == [29, 76, 29, 29]


@pytest.mark.parametrize(
    "edit",
    [
        lambda image: image,
        lambda image: image.resize((160, 120)),
        lambda image: image.crop((25, 0, 310, 220)),
        lambda image: ImageEnhance.Brightness(image).enhance(1.2),
        lambda image: ImageEnhance.Contrast(image.convert("L")).enhance(0.8),
        *(lambda image, turn=turn: image.transpose(turn) for turn in Image.Transpose),
        lambda image: image.crop((16, 0, 310, 228)).transpose(Image.Transpose.FLIP_LEFT_RIGHT),
    ],
)
def test_each_copy_joins_its_original_and_no_other(photos, edit):
    found = chains([*map(looks, photos), *(looks(edit(image), 40) for image in photos)])
    assert found == [*range(len(photos))] * 2


def test_the_frames_of_a_pan_are_one_chain(photos):
    frames = [photos[0].crop((x, 20, x + 200, 220)) for x in range(0, 120, 8)]
    assert chains([*map(looks, frames + photos[1:])]) == [0] * 15 + [*range(1, len(photos))]


@pytest.mark.parametrize("pause", [1, 9])
def test_a_class_that_is_mostly_one_video_keeps_it_on_one_side(photos, pause):
    frames = [photos[0].crop((x, 20, x + 200, 220)) for x in range(0, 120, 8)]
    frames = [looks(frame, 90 - again) for frame in frames for again in range(pause)]
    found = chains([*frames, *map(looks, photos[1:])], [0] * (len(frames) + 3) + [1] * (len(photos) - 4))
    assert found == [0] * len(frames) + [*range(1, len(photos))]


def test_different_animals_before_one_camera_stay_apart(photos):
    rng, frames = np.random.default_rng(0), []
    for animal in photos[1:7]:
        frames.append(photos[0].copy())
        frames[-1].paste(animal.resize((64, 48)), tuple(rng.integers(20, 170, 2).tolist()))
    assert chains([*map(looks, frames)]) == [*range(6)]


def test_blank_pictures_and_like_shapes_stay_apart(tmp_path):
    images = [Image.open(picture(tmp_path / f"{seed}.png", ["dots"], seed)) for seed in range(3)]
    images += [Image.new("L", (128, 128), 100) for _ in range(4)]
    images[-1].paste(200, (30, 30, 60, 60))
    images[-2].paste(200, (38, 34, 68, 64))
    assert chains([*map(looks, images)]) == [*range(7)]


def test_a_bold_square_at_a_nearby_place_on_other_noise_is_no_copy():
    rng, images = np.random.default_rng(0), []
    for x, y in rng.integers(20, 60, (40, 2)):
        images.append(Image.fromarray(rng.integers(90, 140, (128, 128, 3), np.uint8)))
        images[-1].paste((40, 40, 220), (x, y, x + 48, y + 48))
    appearances = [looks(image, 75) for image in (*images, images[0].crop((8, 0, 124, 120)))]
    assert chains(appearances) == [*range(40), 0]


def test_a_class_of_look_alike_parts_is_not_one_chain_but_its_copies_are_found(photos, caplog):
    rng, design = np.random.default_rng(0), np.asarray(photos[0].convert("L"))
    grains = np.kron(rng.normal(0, 4, (20, 30, 40)), np.ones((8, 8)))
    parts = [Image.fromarray((design + grain).clip(0, 255).astype(np.uint8)) for grain in grains]
    appearances = [*map(looks, parts), looks(parts[0], 70), *map(looks, photos[1:])]
    assert len(set(chains(appearances)[:21])) == 1  # as a minority, they are neighbouring frames
    assert chains(appearances, [0] * 21 + [1] * (len(photos) - 1))[:21] == [*range(20), 0]
    bags = [Bag(f"{i}.png", (Listed("", appearance=each),)) for i, each in enumerate(appearances)]
    units(Catalog("", ["good"], bags, np.where(np.arange(len(bags)) < 21, 1, -1)[:, None]), warn=True)
    assert "21 images look much alike (0.png, " in caplog.text


def test_neighbours_equal_those_of_all_pairs_and_cells_find_the_close_ones(monkeypatch):
    rng = np.random.default_rng(0)
    vectors = np.tile(rng.normal(size=(700, 8)), (2, 1)) + rng.normal(0, 0.02, (1400, 8))
    vectors = (vectors / np.linalg.norm(vectors, axis=1, keepdims=True)).astype(np.float32)
    turns = np.array([np.roll(np.eye(8, dtype=np.float32), shift, 0) for shift in (0, 2, 4, 6)])
    vectors[700:] = vectors[700:] @ turns[1]
    nearest = np.argsort(-(vectors.astype(float) @ turns @ vectors.T).max(axis=0))[:, 1:4]
    expected = {(min(i, j), max(i, j)) for i, row in enumerate(nearest) for j in row}
    assert {*map(tuple, neighbours.neighbour_pairs(vectors, 3, 0, turns))} == expected
    monkeypatch.setattr(neighbours, "_MOST_EXACT", 100)
    monkeypatch.setattr(neighbours, "_CELL", 20)
    assert {*map(tuple, neighbours.neighbour_pairs(vectors, 3, 0, turns))} >= {(i, i + 700) for i in range(700)}


@pytest.mark.parametrize("edges", [0, 100, 300])
def test_components_equal_scipy_s(edges):
    pairs = np.random.default_rng(0).integers(300, size=(edges, 2))
    expected = csgraph.connected_components(coo_array((np.ones(edges), pairs.T), (300, 300)), directed=False)[1]
    assert neighbours.components(300, pairs).tolist() == expected.tolist()


@pytest.fixture
def triplets(photos, tmp_path):
    """Each photo, re-saved, and resized and turned, under labels that cannot be seen."""
    for i, image in enumerate(photos):
        (folder := tmp_path / "data" / ("heads", "tails")[i % 2]).mkdir(parents=True, exist_ok=True)
        image.save(folder / f"{i}_photo.png")
        image.save(folder / f"{i}_saved.jpg", quality=60)
        image.resize((240, 180)).transpose(i % 7).save(folder / f"{i}_small.jpg")
    return mmil.extract(tmp_path / "data", "features.h5", features="hog")


def test_near_copies_are_on_one_side_of_every_split(triplets):
    sides = {(row["name"].split("_")[0], row["split"]) for row in read_csv(mmil.split(triplets, "split.csv"))}
    assert len(sides) == 30
    assert mmil.cross_validate([triplets], folds=3, method="kmeans", words="16")["accuracy"] < 0.75


def test_evaluate_leaves_out_near_copies_and_counts_unlisted_bags(triplets, tmp_path):
    names = {name.split("/")[1].split(".")[0]: name for name in arrays(triplets)["bags/name"]}
    rows = [(names[f"{i}_photo"], "train") for i in range(20)] + [(names[f"{i}_small"], "test") for i in range(30)]
    model = mmil.train_classifier([triplets], "model.h5", split=write_csv("s.csv", ("name", "split"), *rows))
    assert arrays(model)["seen/appearance"].shape == (20, 1024)
    for given in (triplets, tmp_path / "data"):
        result = mmil.evaluate([given], model=model)
        assert (result["bags"], result["seen"], result["unlisted"]) == (10, 20, 40)


def test_imported_bags_are_copies_in_any_order_of_their_rows_and_with_any_coords(tmp_path):
    rng = np.random.default_rng(0)
    for i in range(12):
        features = rng.normal(size=(40_000 if i == 0 else 5, 32)).astype(np.float16)
        for folder, rows in (("first", features), ("again", rng.permutation(features).astype(np.float32))):
            coords = {"coords": rng.integers(0, 99, (len(rows), 2))} if folder == "again" else {}
            for path in (f"{folder}/{i % 2}", f"both/{i % 2}") if i < 8 or folder == "again" else ():
                (tmp_path / path).mkdir(parents=True, exist_ok=True)
                np.savez(tmp_path / path / f"{i}_{folder}.npz", features=rows, **coords)
    first, again, both = (mmil.import_(tmp_path / name, f"{name}.h5") for name in ("first", "again", "both"))
    assert len({(row["name"].split("_")[0], row["split"]) for row in read_csv(mmil.split(both, "split.csv"))}) == 12
    result = mmil.evaluate([again], model=mmil.train_classifier([first], "model.h5", classifier="svm"))
    assert (result["bags"], result["seen"]) == (4, 8)


@needs_shared
@pytest.mark.parametrize(("name", "least", "most"), [("busi", 560, 620), ("magnetic_tile", 115, 145)])
def test_real_repeats_are_found_without_their_group_column(name, least, most):
    rows = read_csv(SHARED / name / "labels.csv")
    chain = np.array(chains([appearance(Picture((SHARED / name / row["path"]).read_bytes())) for row in rows]))
    group = np.array([row["group"] for row in rows])
    assert (chain[:, None] == chain)[np.triu(group[:, None] == group, 1)].mean() > 0.9
    assert least < chain.max() < most

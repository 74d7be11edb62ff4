"""The options of `propose` and `extract` are obeyed or refused, and a model remembers how images are decoded."""

from pathlib import Path

import numpy as np
import pytest
import tifffile
from helpers import arrays, class_folders, cli, photo, write_csv
from PIL import Image

import mmil
from mmil.data.datasets import read_data
from mmil.sources.decoding_options import telling_range
from mmil.sources.image_options import divided_options
from mmil.stores.compatibility import require_same_settings
from mmil.stores.reading import Store

CHEAP = {"features": "lab", "max_side": 64}


def six_bands(count=4):
    rng = np.random.default_rng(0)
    for i in range(count):
        for folder in ("bands", "picked"):
            Path(folder, "ab"[i % 2]).mkdir(parents=True, exist_ok=True)
        values = rng.integers(0, 256, (64, 64, 6), np.uint8)
        deep = 1000 + 2 * values.astype(np.uint16)
        tifffile.imwrite(f"bands/{'ab'[i % 2]}/{i}.tif", deep, photometric="minisblack", planarconfig="contig")
        Image.fromarray(values[..., [5, 0, 2]]).save(f"picked/{'ab'[i % 2]}/{i}.png")


def test_many_channels_are_refused_before_any_work():
    six_bands()
    [line] = [line for line in cli("extract", "bands", "-o", "f.h5", status=2).stderr.splitlines() if "6 chan" in line]
    assert "--channels" in line
    assert not Path("f.h5").exists()


def test_later_stages_decode_as_the_first_was_told():
    six_bands()
    regions = mmil.propose("bands", "r.h5", max_side=64, channels="6,1,3", value_range="1000,1510")
    expected = arrays(mmil.extract("picked", "p.h5", **CHEAP))["instances/features"]
    np.testing.assert_array_equal(arrays(mmil.extract(regions, "f.h5", **CHEAP))["instances/features"], expected)
    model = mmil.train_classifier("f.h5", "m.h5", epochs=2)
    assert (
        mmil.predict("bands", "a.csv", model=model).read_text()
        == mmil.predict("f.h5", "b.csv", model=model).read_text()
    )
    with pytest.raises(mmil.InputError, match="differed in decoding"):
        mmil.predict(mmil.extract("bands", "g.h5", channels="1,2,3", **CHEAP), "c.csv", model=model)
    mmil.propose("bands", "r.h5", method="bing", channels="1")
    with pytest.raises(mmil.InputError, match="another --value-range or --channels"):
        mmil.extract("r.h5", "f.h5", features="lab", channels="2")


def test_a_released_model_takes_new_features_only_where_their_values_are_as_before():
    archive = Path(__file__).parents[1] / "archive/format-1"
    Image.fromarray(np.arange(4096, dtype=np.uint16).reshape(64, 64)).save("deep.png")
    with Store(archive / "features.h5", "features") as store:
        released = store.recipe["extract"]

    def compare(data):
        options = {"features": ",".join(released["descriptors"]), "max_side": released["max_side"]}
        with Store(mmil.extract(data, "f.h5", **options), "features") as store:
            require_same_settings("extract", store.recipe["extract"], released, store.path, archive)

    compare(archive / "pictures")
    with pytest.raises(mmil.InputError, match="differed in decoding"):
        compare("deep.png")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "bing", "stride": 8}, "--stride needs --method grid"),
        ({"method": "whole", "max_side": 100}, "--max-side needs --method grid"),
        ({"boxes": "b.csv", "patch_sizes": "32"}, "no effect on --boxes"),
        ({"size": 64}, "--size needs --method segments"),
        ({"method": "bing", "features": "resnet-50"}, "--features needs --method segments"),
        ({"method": "segments", "features": "hog"}, "--features must name one"),
        ({"threshold": 0}, "--threshold needs --method bing"),
        ({"max_regions": 10**30}, "--max-regions must be at most"),
        ({"value_range": "5,5"}, "the lower first"),
        ({"value_range": "5"}, "two numbers"),
        ({"channels": "0"}, "whole numbers from 1"),
        ({"channels": "1,2,3,4"}, "up to three"),
        ({"channels": "4"}, "the image has 3"),
    ],
)
def test_what_cannot_be_obeyed_is_refused(options, message):
    photo("a.png", [], 0)
    with pytest.raises(mmil.InputError, match=message):
        mmil.propose("a.png", "r.h5", **options)


def test_shared_options_go_to_the_stage_that_obeys_them():
    photo("a.png", [], 0)
    catalog = read_data(Path("a.png"), {})
    assert divided_options(catalog, {"size": 64}, None) == (None, {"size": 64})
    assert divided_options(catalog, {"size": 64}, "bing") == ({"method": "bing"}, {"size": 64})
    assert divided_options(catalog, {"features": "hog", "size": 64}, "segments") == (
        {"method": "segments", "size": 64},
        {"features": "hog"},
    )
    with pytest.raises(mmil.InputError, match="--max-side is for paper features"):
        divided_options(catalog, {"max_side": 64}, "bing")


def test_a_table_of_boxes_must_cover_the_images():
    data = class_folders(Path("data"))
    table = write_csv("b.csv", ("image", "x0", "y0", "x1", "y1"), (min(data.glob("*/*")).relative_to(data), 1, 1, 9, 9))
    with pytest.raises(mmil.InputError, match="has boxes for only 1 of"):
        mmil.propose(data, "r.h5", boxes=table)


def thermal(folder, warmer):
    """Frames of a camera that drifts a little. One class is `warmer`, and like the other in all else."""
    rng = np.random.default_rng(0)
    for i in range(30):
        Path(folder, "ab"[i % 2]).mkdir(parents=True, exist_ok=True)
        values = 29000 + warmer * (i % 2) + rng.integers(0, 40) + rng.integers(0, 100, (64, 64))
        tifffile.imwrite(f"{folder}/{'ab'[i % 2]}/{i}.tif", values.astype(np.uint16))
    return read_data(Path(folder), {})


def test_run_gives_deep_images_one_range_if_their_classes_differ_in_brightness(caplog):
    alike, apart = thermal("alike", 0), thermal("apart", 300)
    assert telling_range(alike, alike.labelled, {}) is None
    assert telling_range(apart, apart.labelled, {"value_range": "each"}) is None
    assert mmil.run("apart", "out", route="network", epochs=20, **CHEAP)["auroc"] == 1
    assert mmil.load("out/model.h5").recipe["extract"]["decoding"]["value_range"] == [29000, 29500]
    mmil.extract("apart", "f.h5", **CHEAP)
    assert "--value-range=29000,29500 would keep that" in caplog.text


def test_stacks_are_refused_until_their_frames_are_chosen_and_a_stray_one_is_named(caplog):
    stacks = np.random.default_rng(0).integers(0, 256, (5, 5, 64, 64), np.uint8)
    for folder in ("stacks", "flat"):
        Path(folder).mkdir()
    for i, stack in enumerate(stacks):
        tifffile.imwrite(f"stacks/{i}.tif", stack, imagej=True, metadata={"axes": "ZYX"})
        tifffile.imwrite(f"flat/{i}.tif", stack.max(axis=0))
    with pytest.raises(mmil.InputError, match=r"0\.tif: is a stack of 5 frames; choose --frames"):
        mmil.extract("stacks", "f.h5", **CHEAP)
    flat, joined = mmil.extract("flat", "g.h5", **CHEAP), mmil.extract("stacks", "f.h5", frames="max", **CHEAP)
    np.testing.assert_array_equal(arrays(joined)["instances/features"], arrays(flat)["instances/features"])
    Path("stacks/0.tif").rename("flat/stray.tif")
    mmil.extract("flat", "g.h5", **CHEAP)
    assert "stray.tif: has 5 frames" in caplog.text
    with Store(flat) as unchosen, Store(mmil.extract("stacks", "h.h5", frames="first", **CHEAP)) as first:
        require_same_settings("extract", unchosen.recipe["extract"], first.recipe["extract"], flat, first.path)

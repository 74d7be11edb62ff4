"""`extract --like` and `--mid-layers`."""

import json
import shutil

import numpy as np
import pytest
from helpers import arrays, assert_same_arrays, cli, picture
from PIL import Image

import mmil
from mmil.engine.per_bag import write_store
from mmil.features.backbones.extractor import Hardware
from mmil.features.backbones.settings import backbone_settings
from mmil.sources.features import extracted
from mmil.sources.files import Files


@pytest.fixture
def wide(tmp_path):
    for seed in range(4):
        picture(tmp_path / f"wide/{seed}.png", ["dots"], seed, size=(224, 56), mode="RGB")
    return tmp_path / "wide"


def test_like_a_model_gives_the_features_that_it_was_trained_on(regional, chain):
    for folder in regional, chain:
        assert_same_arrays(mmil.extract(folder / "data", "f.h5", like=folder / "model.h5"), folder / "features.h5")
        assert mmil.info("f.h5")["recipe"] == mmil.info(folder / "features.h5")["recipe"]


def test_like_a_store_of_the_first_release_keeps_its_square_grid(wide, tiny_backbone, tmp_path):
    settings = backbone_settings(tiny_backbone, 56, 1, crop=False)
    settings = {name: value for name, value in settings.items() if name not in ("grid", "normalisation", "decoding")}
    old = write_store(extracted(Files(wide, {}), {"extract": settings}, Hardware(), {}), tmp_path / "old.h5", [], 1)
    store = arrays(mmil.extract(wide, "like.h5", like=old))
    assert mmil.info("like.h5")["recipe"] == {"extract": settings}
    assert "images/grid" not in store
    assert store["instances/boxes"][[0, 8]].tolist() == [[0, 0, 28, 7], [0, 7, 28, 14]]
    assert_same_arrays("like.h5", old)


def test_like_is_refused_where_it_cannot_be_obeyed(wide, regional, chain, vector_bags):
    model = shutil.copy(regional / "model.h5", "m.h5")
    for options in {"size": 56}, {"tiles": 2}, {"features": "hog"}, {"mid_layers": True}, {"channels": "1"}:
        with pytest.raises(mmil.InputError, match="--like brings its own settings"):
            mmil.extract(wide, "f.h5", like=model, **options)
    with pytest.raises(mmil.InputError, match="no settings to take"):
        mmil.extract(wide, "f.h5", like=vector_bags)
    with pytest.raises(mmil.InputError, match="does not belong with"):
        mmil.extract(mmil.propose(wide, "r.h5", method="whole"), "f.h5", like=chain / "model.h5")
    features = shutil.copy(regional / "features.h5", "own.h5")
    assert cli("extract", wide, "--like", features, "-o", features, status=2).stderr.count("\n") == 1


@pytest.fixture(scope="module")
def deep_backbone(tmp_path_factory):
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=32, num_hidden_layers=4, num_attention_heads=2, image_size=56, patch_size=7)
    config.initializer_range = 0.2  # so that each block changes the tokens
    model, folder = Dinov2Model(config).eval(), tmp_path_factory.mktemp("deep")
    model.save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.25] * 3}))
    return model, str(folder)


def test_mid_layers_are_the_mean_of_three_normalised_hidden_states(wide, deep_backbone):
    import torch

    model, folder = deep_backbone
    options = {"features": folder, "size": 112, "mid_layers": True, "precision": "float32"}
    store = arrays(mmil.extract(wide, "one.h5", jobs=1, **options))
    pixels = torch.tensor(np.asarray(Image.open(wide / "0.png")) / 255, dtype=torch.float32).permute(2, 0, 1)
    with torch.no_grad():
        output = model(pixel_values=(pixels[None] - 0.5) / 0.25, output_hidden_states=True)
        expected = sum(model.layernorm(output.hidden_states[block])[0, 1:] for block in (2, 3, 4)) / 3
    np.testing.assert_allclose(store["instances/features"][:256], expected, atol=0.005)
    assert (expected - output.last_hidden_state[0, 1:]).abs().max() > 0.1
    np.testing.assert_allclose(store["images/vector"][0], output.last_hidden_state[0, 0], atol=0.005)
    assert_same_arrays(mmil.extract(wide, "three.h5", jobs=3, **options), "one.h5")


@pytest.mark.parametrize("options", [{"features": "hog"}, {"crop": True}])
def test_mid_layers_need_a_token_grid(wide, tiny_backbone, options):
    with pytest.raises(mmil.InputError, match="--mid-layers"):
        mmil.extract(wide, "f.h5", mid_layers=True, **{"features": tiny_backbone} | options)

import os
import shutil
import socket

import numpy as np
import pytest
import skimage.data
import torch
import transformers
from helpers import arrays, assert_same_arrays, cli, photo, read_csv, write_csv
from PIL import Image

import mmil
from mmil.features.hub import locate


def plain(model, image, size, height=None):
    pixels = np.asarray(image.convert("RGB").resize((size, height or size), Image.Resampling.BICUBIC)) / 255
    pixels = torch.tensor((pixels - (0.485, 0.456, 0.406)) / (0.229, 0.224, 0.225), dtype=torch.float32)
    with torch.no_grad():
        return transformers.AutoModel.from_pretrained(model)(pixels.permute(2, 0, 1)[None]).last_hidden_state[0]


def cosines(ours, theirs):
    return torch.cosine_similarity(torch.tensor(ours).float(), theirs, dim=-1)


def test_the_real_backbone_agrees_with_plain_transformers_and_then_needs_no_network(tmp_path, monkeypatch):
    image = Image.fromarray(skimage.data.chelsea())
    image.save("cat.png")
    [folder] = mmil.download("dinov2-small")
    monkeypatch.setattr(socket.socket, "connect", lambda *_: pytest.fail("the network was used"))
    expected = plain(folder, image, 280, 182)
    for precision, least in (("float32", 0.9999), *[("bfloat16", 0.98)] * torch.ops.mkldnn._is_mkldnn_bf16_supported()):
        store = arrays(mmil.extract("cat.png", f"{precision}.h5", size=224, precision=precision))
        assert cosines(store["instances/features"], expected[1:]).min() > least
        assert cosines(store["images/vector"], expected[:1]) > 0.999
    assert store["instances/boxes"][[0, 21, -1]].tolist() == [[0, 0, 23, 23], [23, 23, 45, 46], [428, 277, 451, 300]]


def test_the_real_backbone_learns_and_locates_from_a_few_images(regional):
    result = mmil.run(regional / "data", "out", size=168)
    assert (result["map"], result["pointing"]) == (1, 1)
    assert result["corloc"] > 0.8


def test_without_weights_or_network_the_message_says_what_to_do(tmp_path):
    photo("a.png", [], 0)
    environment = os.environ | {"HF_HOME": str(tmp_path / "empty"), "HF_HUB_OFFLINE": "1"}
    environment.pop("HF_HUB_CACHE", None)
    [line] = cli("extract", "a.png", "-o", "f.h5", status=2, env=environment).stderr.splitlines()
    assert "mmil download" in line
    assert "--features paper" in line


@pytest.mark.parametrize(
    ("config", "tokens"),
    [
        (transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 2]), 64),
        (transformers.ViTConfig(hidden_size=16, num_hidden_layers=1, num_attention_heads=2, image_size=32), 16),
        (
            transformers.SiglipConfig(
                vision_config={"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32},
                text_config={"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "vocab_size": 9},
            ),
            16,
        ),
    ],
    ids=["resnet", "vit", "siglip"],
)
def test_other_families_extract_and_fine_tune(regional, config, tokens):
    transformers.AutoModel.from_config(config).save_pretrained("model")
    store = arrays(mmil.extract(regional / "data", "f.h5", features="model", size=64))
    assert (store["instances/features"].shape, store["images/vector"].shape) == ((48 * tokens, 16), (48, 16))
    model = arrays(mmil.train_classifier("f.h5", "m.h5", finetune=True, blocks=1, epochs=2))
    assert any(name.startswith("backbone/") for name in model)


def test_tiles_are_passes_over_the_quarters(tiny_backbone):
    photo("a.png", ["bars", "dots"], 0)
    store = arrays(mmil.extract("a.png", "f.h5", features=tiny_backbone, size=56, tiles=2, precision="float32"))
    top_right = store["instances/features"].reshape(16, 16, -1)[:8, 8:].reshape(64, -1)
    assert cosines(top_right, plain(tiny_backbone, Image.open("a.png").crop((56, 0, 112, 56)), 56)[1:]).min() > 0.9999


def test_crop_is_a_pass_for_each_region_and_otherwise_the_grid_is_kept_once(tiny_backbone):
    photo("a.png", ["bars"], 0)
    table = write_csv("b.csv", ("image", "x0", "y0", "x1", "y1"), ("a.png", 10, 20, 90, 70), ("a.png", 0, 0, 9, 9))
    regions, options = mmil.propose("a.png", "r.h5", boxes=table), {"features": tiny_backbone, "size": 56}
    cropped = arrays(mmil.extract(regions, "f.h5", crop=True, precision="float32", **options))["instances/features"]
    assert len(cropped) == 2
    assert cosines(cropped[0], plain(tiny_backbone, Image.open("a.png").crop((10, 20, 90, 70)), 56)[0]) > 0.9999
    pooled = arrays(mmil.extract(regions, "f.h5", **options))
    assert (len(pooled["instances/features"]), pooled["regions/boxes"][0].tolist()) == (64, [10, 20, 90, 70])


def test_rows_do_not_depend_on_jobs(regional, tiny_backbone):
    assert_same_arrays(
        mmil.extract(regional / "data", "f.h5", features=tiny_backbone, size=112, jobs=3), regional / "features.h5"
    )


def test_features_are_known_by_their_weights_not_by_a_path(regional, tiny_backbone):
    moved = shutil.copytree(tiny_backbone, "moved")
    assert locate(moved).digest() == locate(tiny_backbone).digest()
    features = mmil.extract(regional / "data/JPEGImages/0.png", "f.h5", features=moved, size=112)
    assert read_csv(mmil.predict(features, "p.csv", model=regional / "model.h5"))[0]["label"] == "bars"
    mmil.extract(regional / "data/JPEGImages/0.png", "f.h5", features=moved, size=56)
    with pytest.raises(mmil.InputError, match=r"differed in size \(56 against 112\)"):
        mmil.predict(features, "p.csv", model=regional / "model.h5")

"""A backbone has its own weights, constants and grid, or is refused."""

import json
import os
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from importlib.util import find_spec
from pathlib import Path
from types import SimpleNamespace

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers
from helpers import arrays, photo
from PIL import Image
from safetensors.torch import load_file, save_file

import mmil
from mmil.features.backbones.backbone import Backbone
from mmil.features.backbones.settings import backbone_settings, locate_again, relocated
from mmil.features.hub import locate

SMALL = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "image_size": 32, "patch_size": 8}
PIXELS = np.random.default_rng(0).integers(0, 256, (64, 96, 3), np.uint8)
OWN = {"image_mean": [0.1, 0.2, 0.3], "image_std": [0.4, 0.5, 0.6]}
needs_timm = pytest.mark.skipif(not find_spec("timm"), reason="timm is not installed")


def saved(config, **files):
    torch.manual_seed(0)
    model = transformers.AutoModel.from_config(config).eval()
    model.save_pretrained("model")
    for name, settings in files.items():
        Path(f"model/{name}.json").write_text(json.dumps(settings))
    return model


def passed(name="model", pixels=PIXELS, size=None):
    return Backbone(backbone_settings(name, size, 1, False), "cpu", "float32", {})([pixels])[0]


def standardised(mean, std, pixels=PIXELS):
    return torch.tensor((pixels / 255 - mean) / std, dtype=torch.float32).permute(2, 0, 1)[None]


@pytest.mark.parametrize(
    ("files", "mean", "std", "as_before"),
    [
        ({"preprocessor_config": OWN}, *OWN.values(), True),
        ({"processor_config": {"image_processor": OWN}}, *OWN.values(), False),
        ({"preprocessor_config": OWN | {"do_normalize": False}}, [0] * 3, [1] * 3, False),
        ({}, [0.5] * 3, [0.5] * 3, False),
    ],
)
def test_the_models_own_constants_are_used_and_recorded(files, mean, std, as_before):
    model = saved(transformers.ViTConfig(**SMALL), **files)
    recorded = backbone_settings("model", None, 1, False)["normalisation"]
    assert recorded == {"mean": mean, "std": std, "as_before": as_before}
    expected = model(standardised(mean, std), interpolate_pos_encoding=True).last_hidden_state[0]
    torch.testing.assert_close(passed()[0], expected[1:].reshape(8, 12, 16), atol=1e-4, rtol=0)


def test_unknown_constants_are_refused():
    saved(transformers.YolosConfig(**SMALL | {"image_size": [32, 32]}))
    with pytest.raises(mmil.InputError, match=r"needs its preprocessor_config\.json"):
        passed()
    Path("model/preprocessor_config.json").write_text(json.dumps(OWN))
    with pytest.raises(mmil.InputError, match="tokens are not one for each patch"):
        passed()


def test_a_cache_that_lacks_the_constants_is_completed_or_refused(monkeypatch, tmp_path):
    saved(transformers.ViTConfig(**SMALL))
    repository = tmp_path / "cache/models--some--vit"
    folder = shutil.copytree("model", repository / "snapshots" / ("a" * 40))
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a" * 40)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(mmil.InputError, match=r"preprocessor_config\.json is not in the cache.*mmil download"):
        passed("some/vit")
    monkeypatch.setattr(
        huggingface_hub, "hf_hub_download", lambda _, file, revision: (folder / file).write_text(json.dumps(OWN))
    )
    assert backbone_settings("some/vit", None, 1, False)["normalisation"]["mean"] == OWN["image_mean"]
    assert not (folder / "processor_config.json").exists()  # a mirror may answer for a missing file with an error


def test_a_gated_model_names_the_token(monkeypatch):
    def gated(*_, **__):
        response = SimpleNamespace(headers={}, request=None, status_code=401)
        raise huggingface_hub.errors.GatedRepoError("no access", response=response)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", gated)
    with pytest.raises(mmil.InputError, match=r"it is gated.*HF_TOKEN"):
        locate("some/gated")


@pytest.mark.parametrize(
    "damage",
    [
        lambda weights: {f"module.{name}": values for name, values in weights.items()},
        lambda weights: {name: values for name, values in weights.items() if name != "layernorm.weight"},
        lambda weights: weights | {"layernorm.weight": torch.ones(3)},
    ],
)
def test_weights_that_do_not_load_are_refused(damage):
    saved(transformers.ViTConfig(**SMALL))
    save_file(damage(load_file("model/model.safetensors")), "model/model.safetensors")
    with pytest.raises(mmil.InputError, match="its features would be random"):
        passed()


def test_a_masked_autoencoder_gives_every_token_in_its_place():
    model = saved(transformers.ViTMAEConfig(**SMALL, mask_ratio=0.75), preprocessor_config=OWN)
    model.config.mask_ratio, pixels = 0.0, PIXELS[:32, :32]
    expected = model(standardised(*OWN.values(), pixels), noise=torch.arange(16.0)[None]).last_hidden_state[0]
    torch.testing.assert_close(passed(pixels=pixels)[0], expected[1:].reshape(4, 4, 16), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("config", "shape"),
    [
        (transformers.Dinov2WithRegistersConfig(**SMALL), (8, 12, 16)),
        (transformers.SiglipVisionConfig(**SMALL), (8, 12, 16)),
        (transformers.CLIPVisionConfig(**SMALL), (8, 12, 16)),
        (transformers.SwinConfig(embed_dim=8, depths=[1, 1], num_heads=[1, 2], window_size=4), (8, 12, 16)),
        (transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8, 16], depths=[1, 1]), (8, 12, 16)),
    ],
    ids=lambda value: getattr(value, "model_type", ""),
)
def test_an_oblong_image_gives_an_oblong_grid(config, shape):
    saved(config)
    assert [part.shape for part in passed()] == [shape, (16,)]


def test_a_moved_backbone_is_found_beside_the_model_or_where_it_is_said_to_be(tiny_backbone, tmp_path):
    settings = backbone_settings(str(shutil.copytree(tiny_backbone, "old/weights")), 56, 1, False)
    recipe = {"propose": {"tokens": settings}, "extract": settings}
    Path("old").rename("new")
    with pytest.raises(mmil.InputError, match=r"folder is gone.*--backbone"):
        locate_again(relocated(recipe, Path("model.h5"))["extract"])
    for moved in (relocated(recipe, Path("new/out/model.h5")), relocated(recipe, Path("model.h5"), "new/weights")):
        assert moved["propose"]["tokens"] == moved["extract"] == settings | {"backbone": str(tmp_path / "new/weights")}
    saved(transformers.ViTConfig(**SMALL))
    with pytest.raises(mmil.InputError, match="does not hold the weights"):
        relocated(recipe, Path("model.h5"), "model")


def saved_by_timm(architecture, **arguments):
    from mmil.features.backbones.timm_models import import_timm

    timm = import_timm()
    model = timm.create_model(architecture, **arguments).eval()
    model.pretrained_cfg |= {"mean": OWN["image_mean"], "std": OWN["image_std"]}
    timm.models._hub.save_for_hf(model, "model", model_args=arguments, safe_serialization=True)
    return model


@needs_timm
def test_timms_resnet_agrees_with_timm():
    from mmil.features.backbones.timm_models import import_timm

    photo("a.png", ["bars"], 0)
    store = arrays(mmil.extract("a.png", "f.h5", features="timm/resnet18.a1_in1k", precision="float32"))
    model = import_timm().create_model(f"local-dir:{locate('timm/resnet18.a1_in1k').folder}", pretrained=True).eval()
    pixels = np.asarray(Image.open("a.png").resize((448, 448), Image.Resampling.BICUBIC))
    expected = model.forward_features(standardised((0.485, 0.456, 0.406), (0.229, 0.224, 0.225), pixels))
    np.testing.assert_allclose(store["instances/features"], expected[0].flatten(1).T.detach(), atol=0.01)


@needs_timm
def test_timms_vit_has_its_own_constants_and_takes_other_sizes():
    model = saved_by_timm("vit_tiny_patch16_224", depth=1, reg_tokens=4)
    pixels = np.resize(PIXELS, (224, 224, 3))
    expected, (grid, vector) = model.forward_features(standardised(*OWN.values(), pixels))[0], passed(pixels=pixels)
    torch.testing.assert_close((grid, vector), (expected[5:].reshape(14, 14, 192), expected[0]), atol=1e-4, rtol=0)
    assert backbone_settings("model", None, 1, False)["size"] == 224
    assert passed()[0].shape == (4, 6, 192)
    save_file(dict(list(load_file("model/model.safetensors").items())[1:]), "model/model.safetensors")
    with pytest.raises(mmil.InputError, match="Missing key"):
        passed()


@needs_timm
def test_timms_swin_keeps_its_axes():
    model = saved_by_timm("swin_tiny_patch4_window7_224", embed_dim=24, depths=[1, 1, 1, 1])
    pixels = np.resize(PIXELS, (224, 224, 3))
    expected = model.forward_features(standardised(*OWN.values(), pixels))[0]
    assert expected.shape == (7, 7, 192)
    torch.testing.assert_close(passed(pixels=pixels)[0], expected, atol=1e-4, rtol=0)
    assert passed(pixels=np.resize(PIXELS, (448, 448, 3)), size=448)[0].shape == (14, 14, 192)


def test_the_endless_timeout_that_some_mirrors_ask_for_still_reaches_the_hub(tmp_path):
    asked = []

    class Mirror(BaseHTTPRequestHandler):
        def do_HEAD(self):
            asked.append(self.path)
            self.send_error(404)

    with HTTPServer(("127.0.0.1", 0), Mirror) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {"HF_ENDPOINT": f"http://localhost:{server.server_port}", "HF_HOME": str(tmp_path), "HF_HUB_OFFLINE": "0"}
        fetch = "from mmil.features.hub import *; Pretrained('some/vit', 40 * 'a', Path()).processor_settings()"
        variables = os.environ | hub | {"HF_HUB_ETAG_TIMEOUT": "1500000000"}
        subprocess.run([sys.executable, "-c", fetch], env=variables, capture_output=True)
        server.shutdown()
    assert asked == [f"/some/vit/resolve/{40 * 'a'}/preprocessor_config.json"]

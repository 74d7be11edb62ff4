"""DINOv2 in 8-bit integers, and stores of 8 bits, against transformers and plain NumPy."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
import skimage.data
import torch
from helpers import arrays, assert_same_arrays, cli, photo, read_csv
from PIL import Image
from safetensors.torch import load_file, save_file
from transformers import Dinov2Config, Dinov2Model

import mmil
from mmil.compute import integers
from mmil.features.backbones import integer_kernels as kernels
from mmil.features.backbones.extractor import BackboneExtractor, Hardware
from mmil.features.backbones.merging import merge
from mmil.features.backbones.settings import BACKBONE, backbone_settings, closer_settings
from mmil.images.pictures import Picture
from mmil.stores.reading import Store
from mmil.stores.writing import Writer

needs_kernels = pytest.mark.skipif(not integers.AVAILABLE, reason="the processor lacks AVX2")
AVX2 = {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx,+avx2,+fma,+f16c"}


def saved_backbone(folder, dtype=torch.float32):
    """A small DINOv2 with heads of 64 channels, in which no weight is left at 0 or 1."""
    torch.manual_seed(0)
    model = Dinov2Model(Dinov2Config(hidden_size=128, num_hidden_layers=4, num_attention_heads=2, image_size=70))
    for weight in model.parameters():
        weight.data += torch.randn_like(weight) * (0.2 if weight.ndim == 1 else 0.05)
    model.to(dtype).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    return saved_backbone(tmp_path_factory.mktemp("int8"))


def tokens_of(path):
    """As docs/stores.md widens them."""
    with h5py.File(path) as store:
        return store["instances/features"][:] * store["instances/step"][:][:, None]


def errors(ours, exact):
    exact = exact.astype(np.float32)
    return np.linalg.norm(ours - exact, axis=-1) / np.linalg.norm(exact, axis=-1)


def untiled(tiles, count):
    return tiles.swapaxes(1, 2).reshape(-1, tiles.shape[1])[:count]


@needs_kernels
def test_a_layer_keeps_its_small_channels_beside_a_huge_one():
    rng = np.random.default_rng(0)
    x, weight, bias = (rng.normal(size=shape).astype(np.float32) for shape in ((45, 128), (64, 128), 64))
    x[:, 3] *= 300
    weight[:, 3] /= 300
    out = kernels.as_tiles(np.ones((45, 64)))
    kernels.apply(kernels.linear(weight, bias), kernels.as_tiles(x), out, 0.0, False)
    assert errors(untiled(out, 45), 1 + x @ weight.T + bias).max() < 0.08  # plain rounding loses more than half


@needs_kernels
def test_the_largest_products_do_not_saturate():
    x = np.zeros((64, 64), np.float32)
    x[:, 0] = np.linspace(-1, 1, 64)  # which the Hadamard transform turns into 64 values at the limit
    out = kernels.as_tiles(np.zeros((64, 64)))
    kernels.apply(kernels.linear(x, np.zeros(64)), kernels.as_tiles(x), out, 0.0, False)
    np.testing.assert_allclose(untiled(out, 64), x @ x.T, atol=0.02)


@needs_kernels
@pytest.mark.parametrize("tokens", [1, 2, 64, 203])
def test_attention_equals_its_equation(tokens):
    qkv = np.random.default_rng(0).normal(0.3, 0.6, (tokens, 3, 2, 64))
    q, k, v = qkv.transpose(1, 2, 0, 3)
    counts = 1 + np.arange(tokens) % 3
    weights = counts * 2 ** (q @ k.swapaxes(1, 2))
    expected = (weights @ v / weights.sum(axis=2, keepdims=True)).swapaxes(0, 1).reshape(tokens, -1)
    out = kernels.as_tiles(np.zeros((tokens, 128)))
    kernels.attend(kernels.as_tiles(qkv.reshape(tokens, -1)), np.log2(counts, dtype=np.float32), out)
    assert errors(untiled(out, tokens), expected).max() < 0.04


@pytest.mark.skipif(not integers.VNNI, reason="the other tests run without VNNI already")
def test_the_kernels_with_avx2_alone():
    chosen = [sys.executable, "-m", "pytest", __file__, "-p", "no:cacheprovider", "-k", "huge or saturate or equation"]
    done = subprocess.run(chosen, env=os.environ | AVX2, capture_output=True, text=True)
    assert "6 passed" in done.stdout, done.stdout


@pytest.mark.parametrize("options", [{"size": 154}, {"size": 32}, {"size": 70, "tiles": 2, "mid_layers": True}])
def test_tokens_and_vectors_are_those_of_transformers(backbone, options):
    Image.fromarray(skimage.data.chelsea()).save("cat.png")
    exact = arrays(mmil.extract("cat.png", "f.h5", features=backbone, precision="float32", **options))
    rounded = arrays(mmil.extract("cat.png", "f.h5", features=backbone, **options))
    assert (exact["instances/features"].dtype, rounded["instances/features"].dtype) == (np.float16, np.int8)
    assert errors(tokens_of("f.h5"), exact["instances/features"]).max() < 0.06
    assert errors(rounded["images/vector"], exact["images/vector"]) < 0.06
    np.testing.assert_array_equal(rounded["instances/pixels"], exact["instances/pixels"])


@needs_kernels
def test_the_real_backbone_is_close_and_small_and_needs_no_torch():
    Image.fromarray(skimage.data.astronaut()).save("a.png")
    Image.new("RGB", (60, 40)).save("black.png")
    code = "import mmil, sys; mmil.extract('.', 'f.h5', device='cpu'); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)
    exact = arrays(mmil.extract("a.png", "exact.h5", precision="float32"))["instances/features"]
    merged = tokens_of("f.h5")[:1024]
    assert len(np.unique(merged, axis=0)) == 511
    assert errors(merged, exact).mean() < 0.3
    settings = {name: value for name, value in backbone_settings(BACKBONE, None, 1, False).items() if name != "merging"}
    unmerged = BackboneExtractor(settings, Hardware("cpu"), {})(Picture.of(Path("a.png")), None)
    assert errors(unmerged["instances/features"], exact).mean() < 0.06
    with h5py.File("f.h5") as store:
        assert sum(data.id.get_storage_size() for data in store["instances"].values()) < 2 * 450_000


def test_a_closer_look_merges_no_tokens():
    usual = backbone_settings(BACKBONE, None, 1, False)
    assert "merging" in usual
    assert closer_settings(usual) == backbone_settings(BACKBONE, 392, 2, False, mid_layers=True)
    assert "merging" not in closer_settings(usual) | backbone_settings(BACKBONE, None, 3, False)


def test_merging_joins_like_neighbours_and_keeps_what_stands_out():
    # After the class token, a grid of 3 x 2 by angle. The two at 0 degrees do not touch.
    angles = np.radians([90, 0, 50, 0, 2, 90, 6])
    tokens = np.column_stack([np.cos(angles), np.sin(angles)]).astype(np.float32)
    means, group = merge(tokens.copy(), np.arange(7), 3, 5)
    assert group.tolist() == [0, 1, 2, 3, 1, 4, 3]
    np.testing.assert_allclose(means[1], tokens[[1, 4]].mean(axis=0), atol=1e-6)
    means, group = merge(means, group, 3, 2)
    assert group.tolist() == [0, 1, 1, 1, 1, 1, 1]
    np.testing.assert_allclose(means, [tokens[0], tokens[1:].mean(axis=0)], atol=1e-6)


@needs_kernels
def test_merging_equal_tokens_changes_nothing(backbone):
    weights = load_file(shutil.copytree(backbone, "model") + "/model.safetensors")
    weights["embeddings.position_embeddings"] *= 0
    save_file(weights, "model/model.safetensors")
    pixels = np.zeros((168, 168, 3), np.uint8)
    pixels[:14] = np.random.default_rng(0).integers(256, size=(14, 168, 3))
    settings = backbone_settings("model", 168, 1, False)
    ((plain, _),), ((merged, _),) = (
        BackboneExtractor(each, Hardware("cpu"), {}).backbone([pixels])
        for each in (settings, settings | {"merging": [[1, 0.5], [2, 0.2]]})
    )
    assert errors(merged, plain).max() < 0.04


@needs_kernels
def test_an_image_s_tokens_do_not_depend_on_the_images_before(backbone):
    small, large = (np.random.default_rng(0).integers(256, size=(side, 84, 3), dtype=np.uint8) for side in (70, 280))
    network = BackboneExtractor(backbone_settings(backbone, 168, 1, False), Hardware("cpu"), {}).backbone
    first, _, again = network([small, large, small])
    np.testing.assert_equal(first, again)


def test_weights_in_bfloat16_load_and_missing_ones_are_refused():
    photo("a.png", ["bars"], 0)
    options = {"features": saved_backbone("model", torch.bfloat16), "size": 56}
    exact = arrays(mmil.extract("a.png", "exact.h5", precision="float32", **options))["instances/features"]
    assert errors(tokens_of(mmil.extract("a.png", "f.h5", **options)), exact).max() < 0.06
    weights = load_file("model/model.safetensors")
    for damaged in ({}, {"layernorm.bias": torch.zeros(3)}):
        others = {name: values for name, values in weights.items() if name != "layernorm.bias"}
        save_file(others | damaged, "model/model.safetensors")
        with pytest.raises(mmil.InputError, match="layernorm"):
            mmil.extract("a.png", "f.h5", **options)


def test_features_made_without_int8_never_get_it(backbone):
    settings = backbone_settings(backbone, 56, 1, False)
    released = {name: value for name, value in settings.items() if name != "int8"}
    for each, precision in ((released, "auto"), (settings, "float32")):
        assert type(BackboneExtractor(each, Hardware("cpu", precision), {}).backbone).__name__ == "Backbone"


def test_shards_models_and_images_agree_with_the_store(regional, backbone):
    data, options = regional / "data", {"features": backbone, "size": 112}
    whole = mmil.extract(data, "f.h5", jobs=1, **options)
    shards = [mmil.extract(data, f"{i}.h5", shard=f"{i}/2", jobs=2, **options) for i in range(2)]
    assert_same_arrays(mmil.merge(shards, "merged.h5"), whole)
    expected = tokens_of(whole)[64:128]
    with Store(whole) as store:
        np.testing.assert_array_equal(store.rows(1)["instances/features"], expected)
    model = mmil.train_classifier(whole, "m.h5", epochs=2)
    assert read_csv(mmil.predict(whole, "a.csv", model=model)) == read_csv(mmil.predict(data, "b.csv", model=model))
    mmil.extract(data, "1.h5", shard="1/2", precision="float32", **options)
    assert "the same --precision" in cli("merge", *shards, "-o", "mixed.h5", status=2).stderr
    exact = mmil.extract(data, "exact.h5", like=model, precision="float32")
    assert arrays(exact)["instances/features"].dtype == np.float16
    assert len(read_csv(mmil.predict(exact, "c.csv", model=model))) == 48


def test_saved_bags_outlast_a_crash_while_their_last_compressed_chunk_grows(regional, backbone):
    with Store(mmil.extract(regional / "data", "f.h5", features=backbone, size=98)) as store:
        writer = Writer(Path("part.h5"), "features")
        for index in range(48):
            writer.append(store.rows(index))
            writer.flush()
            if index == 10:
                writer.save(store.header, store.catalog)
        crashed = shutil.copy("part.h5", "crashed.h5")
        writer.abandon()
        with Store(Path(crashed)) as part:
            part.verify()
            np.testing.assert_array_equal(part.rows(10)["instances/pixels"], store.rows(10)["instances/pixels"])

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from helpers import photo
from PIL import Image

import mmil


def assert_like_predict(path, images):
    session = onnxruntime.InferenceSession(mmil.export(path, "model.onnx", format="onnx"))
    model = mmil.load(path, precision="float32")
    for image, result in zip(images, model.predict(images), strict=True):
        scores, heat, novelty = session.run(None, {"image": np.asarray(image)})
        assert scores == pytest.approx([*result.scores.values()], abs=0.01)
        assert novelty == pytest.approx(result.novelty, rel=0.02)
        enlarged = Image.fromarray(heat[-1]).resize(image.size, Image.Resampling.BILINEAR)
        assert np.corrcoef(np.ravel(enlarged), result.heat_map(model.classes[-1]).ravel())[0, 1] > 0.95
    return {name: json.loads(text) for name, text in session.get_modelmeta().custom_metadata_map.items()}


@pytest.fixture
def images():
    photo("new.png", ["bars", "dots"], 100)
    return [Image.open("new.png").resize(size) for size in ((112, 112), (400, 230), (60, 150))]


def test_images_of_any_shape_score_as_in_predict(regional, images):
    metadata = assert_like_predict(regional / "model.h5", images)
    assert (metadata["classes"], metadata["input_size"]) == (["bars", "dots"], 112)
    assert metadata["thresholds"] == pytest.approx(mmil.load(regional / "model.h5").describe()["threshold"])


def test_tiles_attention_and_a_negative_label_replace_an_earlier_export(tiny_backbone, images):
    for i in range(12):
        photo(f"data/{['bars', 'clean', 'dots'][i % 3]}/{i}.png", [["bars"], [], ["dots"]][i % 3], i)
    features = mmil.extract("data", "f.h5", features=tiny_backbone, size=42, tiles=2, mid_layers=True)
    for pooling in ("attention", "none"):
        model = mmil.train_classifier(features, "m.h5", negative_label="clean", pooling=pooling, epochs=5)
        assert assert_like_predict(model, images)["negative_label"] == "clean"


def test_refusals_say_why_and_lose_nothing(chain, regional):
    with pytest.raises(mmil.InputError, match="paper features"):
        mmil.export(chain / "model.h5", "m.onnx", format="onnx")
    with pytest.raises(mmil.InputError, match="--least-score has no effect"):
        mmil.export(regional / "model.h5", "m.onnx", format="onnx", least_score=0.5)
    Path("theirs.onnx").write_bytes(b"\x08\x08\x12\x07pytorch")
    with pytest.raises(mmil.InputError, match="would overwrite"):
        mmil.export(regional / "model.h5", "theirs.onnx", format="onnx")

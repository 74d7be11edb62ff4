"""`run` on a table with both labels and captions."""

import numpy as np
import pytest
from helpers import photo, read_csv, write_csv, write_vectors
from PIL import Image

import mmil


def table(captions):
    """The pictures show "bars" or not, and nothing of whether they are "ripe"."""
    rows = []
    for i, caption in enumerate(captions):
        photo(f"data/{i}.png", ["bars"] * (i % 2), [3, i])
        rows.append((f"{i}.png", ";".join(["bars" if i % 2 else "plain"] + ["ripe"] * (i % 4 < 2)), caption))
    return write_csv("data/t.csv", ("image", "label", "caption"), *rows)


@pytest.fixture
def options(tiny_backbone, caplog):
    caplog.set_level("INFO", "mmil")
    return {"features": tiny_backbone, "size": 56, "labels_only": True}


def scores(model, images="data/t.csv"):
    return [row | {"label": ""} for row in read_csv(mmil.predict(images, "p.csv", model=model))]


def test_captions_that_help_are_used_and_images_without_any_get_the_regions_scores(options, caplog):
    data = table(["A berry" if i % 4 < 2 else "A leaf" for i in range(80)])
    assert mmil.run(data, "joint", word_vectors=write_vectors("v.txt"), **options)["classes"]["ripe"]["ap"] > 0.95
    assert "the keywords help: 64 held-out bags" in caplog.text
    assert mmil.run(data, "plain", no_captions=True, **options)["classes"]["ripe"]["ap"] < 0.9
    photo("new/a.png", ["bars"], 0)
    assert scores("joint/model.h5", "new") == scores("plain/model.h5", "new")
    onnx = pytest.importorskip("onnxruntime").InferenceSession(mmil.export("joint/model.h5", "m.onnx", format="onnx"))
    model = mmil.load("joint/model.h5")
    exported = onnx.run(["scores"], {"image": np.asarray(Image.open("new/a.png"))})[0]
    np.testing.assert_allclose(exported, [*model.predict(["new/a.png"])[0].scores.values()], atol=0.03)
    berry, leaf = model.predict(["new/a.png"] * 2, captions=["Two berries", "Leaves"])
    assert berry.scores["ripe"] > model.predict(["new/a.png"])[0].scores["ripe"] > leaf.scores["ripe"]
    careful, alone = model.with_min_recall(0.9), mmil.load("plain/model.h5").held_out_scores
    for held_out in (model.held_out_scores, alone):  # the promise holds with captions and without
        assert careful.decision(held_out.scores)[held_out.labels[:, 2] > 0, 2].mean() >= 0.9


def test_captions_that_are_noise_change_nothing(options, caplog):
    data = table(np.random.default_rng(0).choice(["A berry", "A leaf", "A tomato", ""], 40))
    mmil.run(data, "out", word_vectors=write_vectors("v.txt"), **options)
    assert "the regions alone decide" in caplog.text
    regions = mmil.train_classifier("out/features.h5", "m.h5", split="out/split.csv", labels_only=True)
    assert scores("out/model.h5") == scores(regions)
    with pytest.raises(mmil.InputError, match="--fusion joins features and keywords"):
        mmil.run(data, "out", no_captions=True, fusion="pairs", **options)

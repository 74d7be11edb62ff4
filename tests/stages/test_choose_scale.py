"""`choose-scale`, alone and as the first step of `run`. Its sizes are cut down, since they only cost time."""

import logging

import numpy as np
import pytest
from helpers import assert_same_arrays, stamp
from PIL import Image

import mmil
from mmil.features.backbones import settings
from mmil.features.backbones.extractor import BackboneExtractor


def spotted(path, colour, side, seed):
    rng = np.random.default_rng(seed)
    image = Image.fromarray(rng.integers(100, 156, (28, 28), np.uint8)).resize((224, 224)).convert("RGB")
    x, y = rng.integers(8, 216 - side, 2).tolist()
    image.paste(colour, (x, y, x + side, y + side))
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def data_set(folder, side, per_class=20):
    for c, colour in enumerate(["red", "blue"]):
        for i in range(per_class):
            spotted(folder / colour / f"{i}.png", colour, side, [c, i])
    return folder


@pytest.fixture(autouse=True)
def _small_inputs(monkeypatch):
    monkeypatch.setattr(settings, "SIZE", 112)
    monkeypatch.setattr(settings, "CLOSE_SIZE", 84)


@pytest.fixture
def passes(monkeypatch):
    """The tiles of each image that goes through a backbone."""
    seen, describe = [], BackboneExtractor.__call__

    def counted(self, *arguments):
        seen.append(self.settings["tiles"])
        return describe(self, *arguments)

    monkeypatch.setattr(BackboneExtractor, "__call__", counted)
    return seen


def chosen(store):
    extract = mmil.info(store)["recipe"]["extract"]
    return extract["size"], extract["tiles"], "layers" in extract


def test_large_objects_keep_the_usual_scale_and_no_other_is_tried(tiny_backbone, tmp_path, passes):
    data = data_set(tmp_path / "data", 100)
    assert chosen(mmil.choose_scale(data, "scale.h5", features=tiny_backbone, keep_for="f.h5")) == (112, 1, False)
    assert passes == [1] * 32  # the training images alone
    mmil.extract(data, "f.h5", like="scale.h5")
    assert passes == [1] * 40
    assert_same_arrays("f.h5", mmil.extract(data, "plain.h5", features=tiny_backbone))


def test_run_looks_closer_at_small_objects_and_computes_nothing_twice(tiny_backbone, tmp_path, passes, caplog):
    data, out, options = data_set(tmp_path / "data", 14), tmp_path / "out", {"features": tiny_backbone, "epochs": 2}
    with caplog.at_level(logging.INFO, "mmil"):
        assert mmil.run(data, out, **options)["accuracy"] == 1
    assert caplog.text.count("class folders: 40 images") == 1
    assert "looking closer" in caplog.text
    assert chosen(out / "scale.h5") == chosen(out / "model.h5") == (84, 2, True)
    assert (passes.count(1), passes.count(2)) == (32, 40)
    assert mmil.load(out / "model.h5").predict([data / "red/0.png"])[0].labels == ["red"]

    passes.clear()
    before = {path: stamp(path) for path in out.glob("[!.]*")}
    mmil.run(data, out, **options)
    assert {path: stamp(path) for path in out.glob("[!.]*")} == before
    assert not passes

    spotted(data / "red/new.png", "red", 14, 99)
    mmil.run(data, out, **options)
    assert passes == [2]
    assert stamp(out / "scale.h5") == before[out / "scale.h5"]


@pytest.mark.parametrize("options", [{"size": 56}, {"tiles": 2}, {"labels_only": True}, {"classifier": "svm"}])
def test_options_that_settle_the_scale_skip_the_choice(tiny_backbone, tmp_path, options):
    from mmil.data.datasets import read_data
    from mmil.workflow.plan import Plan
    from mmil.workflow.results import ResultsFolder

    def steps(**options):
        plan = Plan(data, read_data(data), ResultsFolder(tmp_path / "out"), None, None, options)
        return [step.name for step in plan.steps]

    data = data_set(tmp_path / "data", 14, 5)
    assert steps(features=tiny_backbone) == ["choose_scale", *steps(features=tiny_backbone, **options)]


def test_too_few_images_keep_the_usual_scale_unseen_and_paper_features_are_refused(tiny_backbone, tmp_path, passes):
    data = data_set(tmp_path / "data", 14, 5)
    assert chosen(mmil.choose_scale(data, "scale.h5", features=tiny_backbone)) == (112, 1, False)
    assert not passes
    with pytest.raises(mmil.InputError, match="must name a backbone"):
        mmil.choose_scale(data, "scale.h5", features="paper")

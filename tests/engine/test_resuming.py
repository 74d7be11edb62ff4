"""Fits and predictions that are cut short go on from where they were, to the arrays of an undisturbed run."""

from contextlib import contextmanager
from pathlib import Path

import pytest
from helpers import assert_same_arrays

import mmil
from mmil.codebooks import mmdl
from mmil.compute import checkpoints
from mmil.engine.parts import Parts
from mmil.networks.adamw import AdamW


@pytest.fixture(autouse=True)
def _save_at_every_step(monkeypatch):
    monkeypatch.setattr(checkpoints, "SOONEST", 0)
    monkeypatch.setattr(checkpoints, "LATEST", 0)


@contextmanager
def counted(owner, name, stop_after=None):
    calls, original = [], getattr(owner, name)

    def counting(*arguments, **options):
        if len(calls) == stop_after:
            raise KeyboardInterrupt
        calls.append(1)
        return original(*arguments, **options)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(owner, name, counting)
        yield calls


@pytest.mark.parametrize("solver", ["dense", "liblinear"])
def test_learn_codebook(chain, solver):
    def learn(out, **options):
        return mmil.learn_codebook(chain / "features.h5", out, clusters=2, jobs=1, solver=solver, **options)

    with counted(mmdl, "reassign", 8), pytest.raises(KeyboardInterrupt):
        learn("c.h5")
    with counted(mmdl, "reassign") as solves:
        learn("c.h5")
    assert 15 - 8 <= len(solves) <= 15 - 7
    assert_same_arrays("c.h5", learn("undisturbed.h5"))
    assert not list(Path().glob(".*"))


def test_a_checkpoint_of_other_settings_is_not_used(chain):
    with counted(mmdl, "reassign", 8), pytest.raises(KeyboardInterrupt):
        mmil.learn_codebook(chain / "features.h5", "c.h5", clusters=2, seed=1, split=chain / "split.csv")
    mmil.learn_codebook(chain / "features.h5", "c.h5", clusters=2, split=chain / "split.csv")
    assert_same_arrays("c.h5", chain / "codebook.h5")


def test_the_network_and_its_fine_tuning(regional):
    def train(out):
        return mmil.train_classifier(regional / "features.h5", out, finetune=True, blocks=1, epochs=3)

    with counted(AdamW, "step") as all_steps:
        train("undisturbed.h5")
    for steps in (6, 8):  # into the second of 3 x 4 steps, then into fine-tuning
        with counted(AdamW, "step", steps), pytest.raises(KeyboardInterrupt):
            train("m.h5")
    with counted(AdamW, "step") as rest:
        train("m.h5")
    assert len(rest) == len(all_steps) - 14 > 0
    assert_same_arrays("m.h5", "undisturbed.h5")


def test_predict(chain):
    def predict(name):
        return mmil.predict(chain / "data", f"{name}.csv", model=chain / "model.h5", boxes=f"{name}-boxes.csv")

    with counted(Parts, "add", 10), pytest.raises(KeyboardInterrupt):
        predict("p")
    assert not list(Path().glob("*.csv"))
    with counted(Parts, "add") as computed:
        assert predict("p").read_bytes()
    assert len(computed) == 24 - 10
    assert Path("p.csv").read_bytes() == predict("q").read_bytes()
    assert Path("p-boxes.csv").read_bytes() == Path("q-boxes.csv").read_bytes()
    assert not list(Path().glob(".*"))

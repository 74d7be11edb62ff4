import gc
import signal
from contextlib import closing

import numpy as np
import pytest
from helpers import class_folders, voc_folder, write_csv
from hypothesis import settings

import mmil

collect_ignore = ["fork_ready.py", "pretend_gpu.py"]  # programs, which --doctest-modules would run
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's & ignores it, and commands would inherit that
settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")

# The longest files start first, so that the processes end together. The first two compile different kernels.
LONGEST = ["test_command_line", "test_backbones", "test_int8", "test_slurm", "test_shared_machines", "test_devices"]


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: LONGEST.index(item.path.stem) if item.path.stem in LONGEST else len(LONGEST))
    gc.freeze()  # the libraries' objects live to the end, and each collection would walk them


@pytest.fixture(scope="session")
def chain(tmp_path_factory):
    """A folder with three classes of images and every store of the codebook route. Tests leave it unchanged."""
    folder = tmp_path_factory.mktemp("chain")
    mmil.run(class_folders(folder / "data"), folder, features="paper", clusters=2, per_class=5)
    return folder


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """A folder with a small DINOv2 of random weights, whose tokens still tell colours apart."""
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=32, num_hidden_layers=2, num_attention_heads=2, image_size=56, patch_size=7)
    folder = tmp_path_factory.mktemp("backbone")
    Dinov2Model(config).save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="session")
def regional(tmp_path_factory, tiny_backbone):
    """A folder with a VOC data set, its token features and its region network. Tests leave it unchanged."""
    folder = tmp_path_factory.mktemp("regional")
    mmil.run(voc_folder(folder / "data", 48), folder, features=tiny_backbone, size=112)
    return folder


@pytest.fixture(scope="session")
def vector_bags(tmp_path_factory):
    """60 imported bags, of wild scales. The odd ones are labelled 1, and their first instance is the witness."""
    rng, folder, rows = np.random.default_rng(0), tmp_path_factory.mktemp("vectors"), []
    for bag in range(60):
        x = rng.normal(size=(rng.integers(1, 9), 6))
        x[0, :2] += 6 * (bag % 2)
        rows += [(bag % 2, bag, *values) for values in x * [1e-6, 1e-3, 1e7, 1, 0, 1e3] + [1e-4, 0, 0, 5e3, 7, 0]]
    return mmil.import_(write_csv(folder / "bags.csv", *rows), folder / "features.h5")


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def web(monkeypatch):
    """Stand-ins for the services and some sites, which the environment names. Retries do not wait."""
    from web_mocks import Web

    from mmil.web import exchange

    monkeypatch.setattr(exchange, "PAUSE", 0.001)
    with closing(Web()) as servers:
        for name, value in servers.environment.items():
            monkeypatch.setenv(name, value)
        yield servers

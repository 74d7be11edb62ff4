import pytest
from helpers import class_folders
from hypothesis import settings

import mmil

settings.register_profile("quick", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def chain(tmp_path_factory):
    """A folder with three classes of images and every store of the codebook route. Tests leave it unchanged."""
    folder = tmp_path_factory.mktemp("chain")
    mmil.run(class_folders(folder / "data"), folder, features="paper", clusters=2, per_class=5)
    return folder


@pytest.fixture(autouse=True)
def _in_a_folder_of_its_own(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

"""The manual's commands work, on the demo's pictures, and its links and its reference are current."""

import glob
import inspect
import io
import json
import re
import runpy
import shlex
import shutil
from contextlib import chdir, redirect_stdout
from pathlib import Path

import h5py
import numpy as np
import pytest
import typer
from helpers import read_csv, write_csv, write_vectors
from PIL import Image

import mmil
from mmil.cli.app import build_app
from mmil.commands import COMMANDS
from mmil.data.samples import write_samples
from mmil.features import hub
from mmil.features.backbones import settings

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
APP = typer.main.get_command(build_app(COMMANDS))
NOUNS = {"cat": "dog", "rocket": "leaf", "empty": "wall"}
TINTS = {"cat": "red", "rocket": "blue", "empty": "lime"}
# To be quick, to suit so few pictures, and to download no text model.
ADDED = dict.fromkeys(("run", "train-classifier", "cross-validate"), "--epochs 1") | {
    "crawl-keywords": "--neighbours 1 --word-vectors vectors.txt",
    "pair-regions": "--least-bags 2",
}


def commands_of(page):
    blocks = "".join(re.findall(r"^```\n(.*?)^```$", page.read_text(), re.MULTILINE | re.DOTALL))
    return re.findall(r"^(?:\$ )?(mmil .*)", blocks, re.MULTILINE)


def words_of(line):
    """The arguments, and the file that standard output goes to, as a shell would take them."""
    _, *words = shlex.split(line, comments=True)
    words, output = (words[:-2], words[-1]) if ">" in words else (words, None)
    return [each for word in words for each in sorted(glob.glob(word)) or [word]], output


def perform(line):
    """Run a command in this process, and check that it leaves what it names."""
    words, output = words_of(line)
    words += ADDED.get(words[0], "").split()
    with redirect_stdout(io.StringIO()) as printed:
        assert not APP.main(words, "mmil", standalone_mode=False), line
    if output:
        Path(output).write_text(printed.getvalue())
    if "-o" in words:
        assert Path(words[words.index("-o") + 1]).exists(), line
    elif words[0] != "download":
        assert printed.getvalue().strip(), line


@pytest.fixture(scope="module")
def home(tmp_path_factory, tiny_backbone):
    """A user's folder. The tiny backbone stands in the cache for every pretrained model."""
    folder = tmp_path_factory.mktemp("home")
    backbone = shutil.copytree(tiny_backbone, folder / "backbone")
    (backbone / "preprocessor_config.json").write_text(json.dumps({"image_mean": [0.5] * 3, "image_std": [0.2] * 3}))
    with chdir(folder), pytest.MonkeyPatch.context() as patch:
        patch.setattr(hub, "_cached", lambda name, revision: backbone)
        patch.setattr(settings, "SIZE", 56)
        write_samples(Path("photos"), Path("true_objects.json"), 6)
        for name in ("astronaut", "coffee", "photographer"):  # two classes are quicker
            shutil.rmtree(f"photos/{name}")
        photos = sorted(Path("photos").glob("*/*.jpg"))
        for path in photos:  # so that a backbone of random weights tells the classes apart
            picture = Image.open(path)
            Image.blend(picture, Image.new("RGB", picture.size, TINTS[path.parent.name]), 0.6).save(path)
        shutil.copytree("photos/cat", "new_photos")
        captions = [(path, f"A {NOUNS[path.parent.name]}") for path in photos]
        write_csv("captions.csv", ("path", "caption"), *captions)
        write_vectors("vectors.txt")
        write_csv("corrections.csv", ("name", "label"), ("cat/cat-0001.jpg", "rocket"))
        Path("h5_files").mkdir()
        for slide in range(10):
            with h5py.File(f"h5_files/{slide}.h5", "w") as file:
                file["features"] = np.random.default_rng(slide).normal(slide % 2, size=(4, 8))
                file["coords"] = [[0, 0], [0, 256], [256, 0], [256, 256]]
        write_csv("slides.csv", ("slide_id", "label"), *((i, ("normal", "tumour")[i % 2]) for i in range(10)))
        yield folder


def test_the_readme(home, monkeypatch):
    monkeypatch.chdir(home)
    for line in commands_of(ROOT / "README.md"):
        perform(line)
    assert len(list(Path("pictures").glob("*.jpg"))) == 6


def test_the_walk_through(home, monkeypatch):
    monkeypatch.chdir(home)
    for line in commands_of(ROOT / "docs/walkthrough.md"):
        perform(line)
    assert len(read_csv("suspects.csv")) == 3 * 6 - 1  # the corrected label is no suspect
    assert [row["name"] for row in read_csv("labels.csv")] == [f"cat-000{i}.jpg" for i in range(1, 7)]
    assert len(json.loads(Path("objects.json").read_text())["annotations"]) == len(read_csv("objects.csv")) > 0


def test_the_example_in_each_help(home, monkeypatch):
    monkeypatch.chdir(home)
    for shard in range(2):
        mmil.extract("photos", f"shards/features.{shard}.h5", shard=f"{shard}/2")
    last = ["evaluate", "predict", "report", "dump", "export", "merge", "import_"]  # they read or replace others' files
    elsewhere = ["demo", "run"]  # test_command_line.py runs the one, and the README has the other's
    for name in [*(name for name in COMMANDS if name not in last + elsewhere), *last]:
        (line,) = re.findall(r"Example: (mmil .*)", inspect.getdoc(getattr(mmil, name)))
        assert line.split()[1].replace("-", "_") == name.strip("_")
        perform(line)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_options_that_a_page_shows_exist(page):
    for line in commands_of(page):
        name, *arguments = words_of(line)[0]
        assert APP.commands[name].make_context(name, arguments).params, line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, section in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists(), file
        if section:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert section in {re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings}, file


def test_the_readme_lists_every_page():
    listed = re.findall(r"^\| \[.*?\]\(docs/(.*?)\)", PAGES[0].read_text().partition("## Manual")[2], re.MULTILINE)
    assert sorted(listed) == [page.name for page in PAGES[1:]]


def test_the_reference_is_up_to_date():
    script = runpy.run_path(ROOT / "scripts/write_options.py")
    if script["page"]() != script["PAGE"].read_text():
        pytest.fail("a command's help has changed; run: python scripts/write_options.py")

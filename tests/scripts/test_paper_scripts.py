"""The scripts that redo the papers' tables, each on a miniature of its data set's layout."""

import functools
import io
import json
import os
import re
import subprocess
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from unittest import mock

from helpers import class_folders, photo, write_csv
from huggingface_hub.constants import HF_HOME

from mmil.cli.app import build_app

SCRIPTS = Path(__file__).parents[2] / "scripts/papers"
NOTING_MMIL = """#!/bin/sh
{ printf "%s\\t" $$ "$@"; echo; } | tee -a "$0.calls"
"""


@functools.cache  # one script repeats another's calls
def printed_by(folder, *words):
    with redirect_stdout(io.StringIO()) as printed:
        assert not build_app([words[0].replace("-", "_")])(list(words), standalone_mode=False)
    return printed.getvalue()


def tables(script, data, **variables):
    """The output under each heading. The script's calls of mmil are noted, and then made in this process."""
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.dict(os.environ, XDG_CACHE_HOME=os.getcwd(), HF_HOME=HF_HOME),
    ):
        Path(folder, "mmil").write_text(NOTING_MMIL)
        Path(folder, "mmil").chmod(0o755)
        environment = os.environ | {"PATH": f"{folder}{os.pathsep}{os.environ['PATH']}"}
        environment |= {name: str(value) for name, value in variables.items()}
        done = subprocess.run([SCRIPTS / script, data, "out"], capture_output=True, text=True, env=environment)
        assert done.returncode == 0, done.stderr
        for line in Path(folder, "mmil.calls").read_text().splitlines():
            done.stdout = done.stdout.replace(f"{line}\n", printed_by(os.getcwd(), *line.split("\t")[1:-1]))
    sections = re.split("^== (.*)$", f"== first\n{done.stdout}", flags=re.MULTILINE)[1:]
    return {title: text for title, text in zip(sections[::2], sections[1::2], strict=True) if text.strip()}


def figure(text, name):
    return float(re.search(rf"^{name}.*?(\d+\.\d\d)", text, re.MULTILINE)[1])


def test_scene15(chain):
    found = tables("scene15.sh", chain / "data", PER_CLASS=5, REPEATS=1, WORDS=15)
    assert list(found) == ["Table 1", "hog alone", "lbp alone", "gist alone", "sift alone", "Figure 5"]
    assert figure(found["Table 1"], "mean class accuracy") == figure(found["Figure 5"], "mmdl") == 100


def test_sports(chain):
    [text] = tables("sports.sh", chain / "data", PER_CLASS=4, TEST_PER_CLASS=3, REPEATS=2).values()
    assert text.startswith("\n2 fits; 9 bags scored")


def test_indoor67_uses_only_the_listed_images(tmp_path, tiny_backbone):
    class_folders(tmp_path / "indoor/Images", 8, ["bars", "dots"])
    for name, numbers in (("Train", range(5)), ("Test", range(5, 7))):
        lines = [f"{label}/{i}.png" for label in ("bars", "dots") for i in numbers]
        (tmp_path / f"indoor/{name}Images.txt").write_bytes("\r\n".join(lines).encode())
    found = tables("indoor67.sh", "indoor", BACKBONE=tiny_backbone, SIZE=56, POOLINGS="max")
    assert list(found) == ["MMDL", "whole-image-svm", "region-max"]
    assert all(text.startswith("\n4 bags scored") for text in found.values())


def test_voc2007_and_annotation(regional, tiny_backbone, tmp_path):
    nouns = {"bars": "tomato", "dots": "berry"}
    for i in range(12):
        photo(f"{i}.png", [[*nouns][i % 2]], [3, i])
    corpus = write_csv(
        "c.csv", ("image", "caption"), *((f"{i}.png", f"A {[*nouns.values()][i % 2]}") for i in range(12))
    )
    (tmp_path / "s.json").write_text(json.dumps(nouns))
    variables = {"BACKBONE": tiny_backbone, "SIZE": 112, "POOLINGS": "log", "CORPUS": corpus, "SYNONYMS": "s.json"}
    found = tables("voc2007.sh", regional / "data", **variables)
    assert list(found) == ["whole-image-svm", "region-log", "keyword-log", "joint-log"]
    assert figure(found["joint-log"], "mAP") == 100
    assert figure(tables("annotation.sh", regional / "data", **variables)["patch level, log"], "top pair right") == 100

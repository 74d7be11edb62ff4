import json
import os
import re
import resource
import shutil
import signal
import subprocess
import sys
from collections import Counter
from pathlib import Path

import h5py
import pytest
from helpers import arrays, assert_same_arrays, cli, read_csv

import mmil
from mmil.commands import COMMANDS
from mmil.data.samples import write_samples
from mmil.options import flag, options_of


def test_the_chain_of_commands_equals_run(chain):
    """In a fresh clone this is the first test, so it also compares freshly compiled code with cached code."""
    for command in (
        f"extract {chain}/data --features paper -o features.h5",
        "split features.h5 --per-class 5 --seed 0 -o split.csv",
        "learn-codebook features.h5 --split split.csv --clusters 2 --lambda 1 -o codebook.h5",
        "encode features.h5 --codebook codebook.h5 -o encodings.h5",
        "train-classifier encodings.h5 -o model.h5",
        f"predict {chain}/data/dots --model model.h5 -o predictions.csv",
    ):
        done = cli(*command.split())
        *description, closing = done.stderr.splitlines()
        assert (done.stdout, closing.partition(":")[0]) == ("", command.split()[-1])
        assert bool(description) == ("/data" in command)
    for name in ("features.h5", "codebook.h5", "encodings.h5", "model.h5"):
        assert_same_arrays(name, chain / name)
    assert {row["label"] for row in read_csv("predictions.csv")} == {"dots"}
    assert (
        json.loads(cli("evaluate", "encodings.h5", "--model", "model.h5", "--json").stdout)["mean_class_accuracy"] == 1
    )
    assert "mean class accuracy      100.00" in cli("evaluate", "encodings.h5", "--model", "model.h5").stdout


def test_the_demo_learns():
    lines = cli("demo", "-o", "mmil-demo", "--per-class", "20", env=os.environ).stdout.splitlines()
    assert float(next(line for line in lines if line.startswith("accuracy")).split()[1]) > 60  # chance is 17
    assert float(next(line for line in lines if line.startswith("Dice")).split()[1]) > 40
    assert "<td>Dice</td>" in Path("mmil-demo/report.html").read_text()  # the page is given --truth too


def test_the_demo_files_one_picture_in_forty_wrongly_and_outlines_what_it_shows():
    assert write_samples(Path("pictures"), Path("truth.json"), 40) == 5
    assert sum(not path.name.startswith(path.parent.name) for path in Path("pictures").glob("*/*")) == 5
    truth = json.loads(Path("truth.json").read_text())
    for thing in truth["annotations"]:
        file = Path(truth["images"][thing["image_id"]]["file_name"])
        assert file.is_file()
        assert file.name.startswith(truth["categories"][thing["category_id"]]["name"])
    assert set(Counter(thing["image_id"] for thing in truth["annotations"]).values()) == {1, 2, 3}


def test_info_and_dump(chain):
    facts = json.loads(cli("info", chain / "features.h5", "--json").stdout)
    assert (facts["kind"], facts["bags"], facts["instances"], facts["classes"]["dots"]) == ("features", 24, 24 * 28, 8)
    assert "clusters=2" in cli("info", chain / "model.h5").stdout
    lines = cli("dump", chain / "encodings.h5").stdout.splitlines()
    assert float(lines[1].split(",")[1]) == pytest.approx(arrays(chain / "encodings.h5")["bags/encoding"][0, 0])
    for name, rows in (("features", 24 * 28), ("codebook", 9), ("encodings", 24), ("model", 3)):
        header, *table = mmil.dump(chain / f"{name}.h5")
        assert [len(row) for row in table] == [len(header)] * rows


@pytest.mark.parametrize("arguments", [["--help"], ["info", "{chain}/model.h5"], ["run", "--help"]])
def test_light_commands_load_no_heavy_library(chain, arguments):
    command = [sys.executable, "-X", "importtime", "-m", "mmil", *(part.format(chain=chain) for part in arguments)]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    loaded = {line.split("|")[-1].strip().split(".")[0] for line in log.splitlines()}
    assert "typer" in loaded
    assert loaded.isdisjoint({"torch", "numba", "sklearn", "cv2", "scipy", "transformers"})


def test_every_stage_is_a_command():
    assert {path.stem for path in Path(mmil.__file__).with_name("stages").glob("*.py")} == {"__init__", *COMMANDS}
    listed = re.findall(r"^  (\w[\w-]*)  ", cli("--help").stdout, re.MULTILINE)
    assert sorted(listed) == sorted(name.strip("_").replace("_", "-") for name in COMMANDS)
    assert listed[:3] == ["demo", "run", "predict"]


def test_help_gives_each_option_once_and_the_main_ones_first():
    text = cli("run", "--help").stdout
    listed = re.findall(r"^  (?:-o, )?(--[\w-]+)", text, re.MULTILINE)
    assert sorted(listed) == sorted(["--out", "--json", *map(flag, options_of("run"))])
    main = re.findall(r"^  (?:-o, )?(--[\w-]+)", text.split("Main options:")[1].split("\n\n")[0], re.MULTILINE)
    assert main == [
        "--out",
        "--features",
        "--negative-label",
        "--corrections",
        "--true-boxes",
        "--min-recall",
        "--json",
    ]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("extract missing -o f.h5", "missing: no such file or folder"),
        ("extract empty -o f.h5", "empty: no images"),
        ("extract {chain}/data --features hog,hug -o f.h5", "--features hog,hug"),
        ("extract {chain}/data", "Missing option"),
        ("extract {chain}/data --features hog -o notes.txt", "notes.txt: would overwrite a file of another kind"),
        ("extract {chain}/data --features hog -o model.h5", "model.h5: would overwrite a store of model"),
        ("extract {chain}/data --features hog -o empty", "empty: is not a plain file"),
        ("predict {chain}/data --model model.h5 -o model.h5", "model.h5: is an input"),
        ("learn-codebook {chain}/features.h5 --portion 0 -o c.h5", "--portion must be above 0"),
        ("learn-codebook {chain}/features.h5 --split notes.txt -o c.h5", "notes.txt: no header line"),
        ("learn-codebook model.h5 -o c.h5", "model.h5: holds model, but this needs features"),
        ("info notes.txt", "notes.txt: no header line"),
        ("info foreign.h5", "foreign.h5: an HDF5 file, but not an mmil store"),
        ("info cut.h5", "cut.h5: the store is cut short"),
        ("info newer.h5", "newer.h5: format version 99 is newer"),
    ],
)
def test_bad_input_gets_one_line_and_damages_nothing(chain, tmp_path, command, message):
    Path("empty").mkdir()
    Path("notes.txt").write_text("model notes")
    Path("cut.h5").write_bytes(Path(shutil.copy(chain / "model.h5", "model.h5")).read_bytes()[:5000])
    h5py.File("foreign.h5", "w").close()
    with h5py.File(shutil.copy("model.h5", "newer.h5"), "r+") as file:
        file.attrs["format_version"] = 99
    before = {path: path.is_dir() or path.read_bytes() for path in tmp_path.iterdir()}
    (line,) = cli(*command.format(chain=chain).split(), status=2).stderr.splitlines()
    assert message in line
    assert {path: path.is_dir() or path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize("short_by", [1_000_000, 20_000, 10])
def test_a_write_that_fails_gets_one_line_and_keeps_the_old_store(chain, tmp_path, short_by):
    def limit_files():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, ((chain / "features.h5").stat().st_size - short_by,) * 2)

    before = mmil.extract(chain / "data", "f.h5", features="lab").read_bytes()
    done = cli("extract", chain / "data", "--features", "paper", "-o", "f.h5", status=1, preexec_fn=limit_files)
    assert done.stderr.splitlines()[-1] == "mmil: f.h5: cannot be written: File too large"
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [before]


def test_a_write_may_fail_at_any_byte(chain):
    code = f"""
import ctypes, resource, mmil
ctypes.CDLL(None).mallopt(-6, 0x5A)  # fresh memory is then never zero, so HDF5 would crash on what it failed to read
for limit in range(0, 20_000, 250):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, -1))
    try:
        mmil.propose("{chain}/data/dots", "r.h5")
    except OSError as error:
        print(error)
"""
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["r.h5: cannot be written: File too large"] * 80
    assert not list(Path().iterdir())

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import cli, write_csv

import mmil
from mmil import errors


@pytest.mark.parametrize(
    ("command", "message"),
    [
        (f"train-classifier a -o b --epochs {10**30}", "--epochs must be at most 2147483647, not 1000"),
        (f"split a -o b --seed {10**400}", "--seed must be at most 4294967295, not 1000"),
        ("learn-codebook a -o b --memory 1e300", "--memory must be at most 1000000, not 1e+300"),
        ("learn-codebook a -o b --lambda 1e-300", "--lambda must be "),
        ("train-classifier a -o b --cost 1e-50", "--cost must be "),
        ("propose a -o b --threshold -1e300", "--threshold must be at least -1e+12"),
        ("propose a -o b --threshold nan", "--threshold must be finite"),
    ],
)
def test_an_absurd_number_gets_one_short_line(command, message):
    [line] = cli(*command.split(), status=2).stderr.splitlines()
    assert message in line
    assert len(line) < 120


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": np.zeros((9, 9, 3))}, "data must be a path, not this ndarray"),
        ({"data": None}, "data must be a path, not None"),
        ({"jobs": "4"}, "--jobs must be a number, not '4'"),
        ({"jobs": 2.5}, "--jobs must be a whole number, not 2.5"),
        ({"jobs": True}, "--jobs must be a number, not True"),
        ({"crop": "no"}, "--crop must be True or False, not 'no'"),
        ({"features": ["hog", "lbp"]}, "--features must be text, not this list"),
        ({"precision": np.zeros(2)}, "--precision must be one of auto, float32, bfloat16, not this ndarray"),
    ],
)
def test_a_value_of_the_wrong_type_gets_one_line(options, message):
    with pytest.raises(mmil.InputError) as error:
        mmil.extract(**{"data": "a", "out": "b"} | options)
    assert str(error.value) == message


def test_no_stores_is_refused_and_numpys_numbers_are_numbers(chain):
    with pytest.raises(mmil.InputError, match="stores must be one or more"):
        mmil.report([], "report.html")
    mmil.split(chain / "features.h5", "split.csv", per_class=np.int64(5), seed=None)
    assert Path("split.csv").read_text().count(",train") == 15


@pytest.mark.parametrize(
    "option", [{"cache": "c"}, {"max_calls": 0}, {"host_rate": 1}, {"index": "i.h5"}, {"neighbours": 3}]
)
def test_captions_take_no_option_of_a_search(chain, option):
    table = write_csv("t.csv", ("path", "caption"), (chain / "data/dots/0.png", "A dog"))
    with pytest.raises(mmil.InputError, match=f"^--{next(iter(option)).replace('_', '-')} is .*--source"):
        mmil.crawl_keywords(table, "k.h5", **option)


def test_a_reading_option_that_nothing_uses_is_refused_from_python_too(chain):
    with pytest.raises(mmil.InputError, match="--columns group=site"):
        mmil.train_classifier(str(chain / "encodings.h5"), "model.h5", columns="group=site")
    assert pickle.loads(pickle.dumps(mmil.train_classifier)) is mmil.train_classifier


def test_a_missing_extra_is_refused_before_any_work(chain, monkeypatch):
    monkeypatch.setattr(errors, "find_spec", lambda module: None)
    with pytest.raises(mmil.InputError, match=r"--solver liblinear needs .* '\.\[liblinear\]'"):
        mmil.run(chain / "data", "out", features="paper", solver="liblinear")
    assert not Path("out").exists()


def test_the_exit_runs_clean_ups_and_skips_the_teardown_in_which_nanobind_reports_leaks():
    code = """
import atexit, ctypes, mmil.__main__, mmil.cli.app
ctypes.pythonapi.Py_AtExit(ctypes.CDLL(None).abort)
mmil.cli.app.run_command_line = lambda: atexit.register(print, "cleaned up", flush=True) and None
mmil.__main__.main()
"""
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout == b"cleaned up\n"

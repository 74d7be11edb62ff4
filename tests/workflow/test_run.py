"""`run` refuses before any work, and loses none of the user's files."""

import shutil
from pathlib import Path

import pytest
from helpers import class_folders, picture, read_csv, stamp, write_csv

import mmil


@pytest.fixture
def data(tmp_path):
    return class_folders(tmp_path / "data", 6, ("bars", "dots"))


def run(data, out="out", **options):
    return mmil.run(data, out, **{"features": "lab", "method": "kmeans", "words": 4} | options)


def visible(folder="out"):
    return {path.name for path in Path(folder).glob("[!.]*")}


def refusal(data, **options):
    before = {path: path.is_dir() or path.read_bytes() for path in Path().rglob("*")}
    with pytest.raises(mmil.InputError) as error:
        mmil.run(data, "out", **{"features": "lab"} | options)
    assert {path: path.is_dir() or path.read_bytes() for path in Path().rglob("*")} == before
    return str(error.value)


def hand_made_split(path="out/split.csv"):
    Path(path).parent.mkdir(exist_ok=True)
    rows = [(f"{name}/{i}.png", "test" if i < 3 else "train") for name in ("bars", "dots") for i in range(6)]
    return Path(write_csv(path, ("name", "split"), *rows))


@pytest.mark.parametrize(
    "name", ["features.h5", "codebook.h5", "model.h5", "predictions.h5", "report.html", "split.csv"]
)
def test_a_foreign_file_at_any_output_is_refused_at_once(data, name):
    Path("out").mkdir()
    Path("out", name).write_text("my notes")
    assert refusal(data).startswith(f"out/{name}: ")


@pytest.mark.parametrize(
    ("options", "named"),
    [
        ({"per_class": 7}, "too few for --per-class 7"),
        ({"test_per_class": 2}, "--per-class"),
        ({"route": "network", "clusters": 3}, "--clusters"),
        ({"size": 224}, "--size"),
        ({"threshold": 1}, "--threshold"),
        ({"learning_rate": 0.1}, "--learning-rate"),
        ({"route": "network", "cost": 1}, "--cost"),
        ({"route": "network", "finetune": True}, "--finetune"),
        ({"method": "kmeans", "sigma": 2}, "--sigma"),
        ({"device": "cuda"}, "--device"),
        ({"route": "network", "device": "cuda:99"}, "cuda:99"),
        ({"nouns": 5}, "--nouns"),
        ({"dry_run": True}, "--dry-run"),
        ({"qos": "long"}, "--qos"),
        ({"split": "absent.csv"}, "absent.csv"),
    ],
)
def test_an_option_that_would_not_be_obeyed_is_refused_at_once(data, options, named):
    assert named in refusal(data, **options)


@pytest.mark.parametrize(
    "option",
    [
        *({"test_fraction": 0.3}, {"pooling": "max"}, {"route": "network"}, {"clusters": 3}, {"levels": 2}),
        *({"epochs": 3}, {"neighbours": 3}, {"max_calls": 3}),
    ],
)
def test_a_tagger_refuses_the_options_of_a_classifier_and_of_a_search(data, option):
    table = write_csv("t.csv", ("path", "caption"), *((path, "A dog") for path in data.rglob("*.png")))
    assert refusal(table, **option).startswith("--" + next(iter(option)).replace("_", "-"))


def test_too_few_classes_or_bags_are_refused_at_once(data):
    shutil.rmtree(data / "dots")
    assert "class" in refusal(data)
    picture(data / "dots/0.png")
    assert "dots" in refusal(data)


def test_a_hand_made_split_is_used_or_refused_and_never_overwritten(data):
    before = stamp(split := hand_made_split())
    assert "conflicts with --per-class" in refusal(data, per_class=4)
    assert run(data)["bags"] == 6
    assert run(data, split=hand_made_split("other/split.csv"))["bags"] == 6
    assert stamp(split) == before


def test_its_own_split_is_kept_up_to_date_until_it_is_edited(data):
    assert run(data, per_class=4)["bags"] == 4
    picture(data / "bars/new.png", ["bars"], 99)
    shutil.copytree("out", "copy", copy_function=shutil.copy)
    assert run(data, "copy", per_class=4)["bags"] == 5
    assert len(read_csv("copy/split.csv")) == 13
    Path("out/split.csv").write_text(edited := Path("out/split.csv").read_text().replace("test", "train", 1))
    assert "conflicts with --per-class" in refusal(data, per_class=4)
    assert (run(data)["bags"], Path("out/split.csv").read_text()) == (3, edited)


def test_another_route_removes_only_what_a_run_wrote_and_no_longer_reads(data):
    run(data, regions="grid")
    first = visible()
    assert {"regions.h5", "codebook.h5", "encodings.h5", "predictions.h5", "split.csv"} < first
    mmil.learn_codebook("out/features.h5", "out/codebook.h5", method="kmeans", words=3)  # now it is the user's
    mmil.run("out/regions.h5", "out", features="lab", classifier="svm", split="out/split.csv")
    assert visible() == first - {"encodings.h5"}
    mmil.run(data, "out", features="lab", classifier="svm", split=hand_made_split("other/split.csv"))
    assert visible() == first - {"encodings.h5", "regions.h5", "split.csv"}


def test_data_is_described_once_and_a_results_folder_inside_it_is_never_a_class(data, caplog):
    caplog.set_level("INFO")
    for name in ("loss", "roc", "confusion"):
        picture(data / f"results/{name}.png")
    run(data, data / "results", regions="grid")
    assert sum(message.startswith(f"{data}: ") for message in caplog.messages) == 1
    before = stamp(data / "results/features.h5")
    picture(data / "results/plots/more.png")
    run(data, data / "results", regions="grid")
    assert stamp(data / "results/features.h5") == before
    for store in (data / "results/features.h5", mmil.extract(data, "f.h5", features="lab")):
        assert mmil.info(store)["classes"] == {"bars": 6, "dots": 6}

"""What `report` makes of each kind of store, read as text. `test_page.py` has what needs a browser."""

import json
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from helpers import class_folders, cli, photo, stamp, write_csv, write_vectors
from PIL import Image

import mmil

OF_PREDICTIONS = {"summary", "images", "threshold", "corrections", "data"}


def page(path):
    return BeautifulSoup(Path(path).read_bytes(), "lxml")


def sections(path):
    return {section["data-view"] for section in page(path).select("[data-view]")}


def test_run_ends_with_a_page_that_loads_nothing(chain):
    assert sections(chain / "report.html") == OF_PREDICTIONS | {"codes"}
    found = page(chain / "report.html")
    assert len(found.select(".code")) == 3 * 2
    assert {element["src"][:11] for element in found.select("[src]")} == {"data:image/"}
    assert {element["href"][0] for element in found.select("a")} == {"#"}
    assert len(json.loads(found.select_one("#data").string)["pictures"]) == 24


def test_models_side_by_side_with_evaluates_figures_and_saved_plots(regional):
    probe = mmil.train_classifier(regional / "features.h5", "probe.h5", classifier="svm")
    cli("report", regional / "features.h5", regional / "model.h5", probe, "-o", "r.html", "--figures", "plots")
    rows = {
        cells[0]: cells[1:3] for row in page("r.html").select("tr") if (cells := [td.text for td in row.select("td")])
    }
    corloc = mmil.evaluate(regional / "features.h5", model=regional / "model.h5")["corloc"]
    assert (rows["CorLoc"], rows["images scored"]) == ([f"{100 * corloc:.1f}", "-"], ["12", "12"])
    assert Image.open("plots/probe-precision-and-recall.png").width > 1000
    assert Path("plots/probe-roc.png").exists()


def test_moved_images(tmp_path):
    regions = mmil.propose(class_folders(tmp_path / "data", 2), "regions.h5")
    (tmp_path / "data").rename("moved")
    without = page(mmil.report(regions, "r.html"))
    assert (len(without.select("img")), without.select("tr")[1].text) == (0, "bars256")
    assert "--images" in without.select_one(".notice").text
    before = stamp(mmil.report(regions, "r.html", images="moved"))
    assert len(page("r.html").select("img")) == 6
    assert stamp(mmil.report(regions, "r.html", images="moved")) == before


def test_a_sweep_is_plotted(chain):
    mmil.cross_validate(chain / "features.h5", per_class=4, method="kmeans", words="5,10", out="sweep.h5")
    assert sections(mmil.report("sweep.h5", "r.html", figures="plots", figure_format="svg")) >= {"sweeps", "images"}
    assert "The codebook is the last that was tried: kmeans, 10 codes" in page("r.html").text
    assert "kmeans" in Path("plots/sweep.svg").read_text()


def test_a_cross_validation_shows_its_out_of_fold_results(vector_bags):
    right = 60 * mmil.cross_validate(vector_bags, folds=2, classifier="svm", out="s.h5", predictions="p.h5")["accuracy"]
    for stores in (["s.h5"], ["p.h5"], ["s.h5", "p.h5"]):
        found = page(mmil.report(stores, "r.html"))
        assert [each.text for each in found.select(".verdict")] == [f"Right on {right:.0f} of 60 new bags"]
        assert found.select_one(".chart figcaption").text == "ROC"
        assert "in one of 2 folds" in found.text
        assert "codebook" not in found.main.text


def test_pairs_are_grouped_by_keyword(tiny_backbone):
    nouns = {"bars": "tomato", "dots": "berry"}
    rows = [(f"{i}.png", [*nouns][i % 2]) for i in range(20)]
    for i, (path, name) in enumerate(rows):
        photo(path, [name], i)
    table = write_csv("t.csv", ("path", "caption"), *((path, nouns[name]) for path, name in rows))
    mmil.run(table, "out", features=tiny_backbone, size=56, word_vectors=write_vectors("v.txt"))
    assert sections("out/report.html") == OF_PREDICTIONS | {"pairs"}
    assert {
        each["data-tags"]: len(each.select("img"))
        for each in page("out/report.html").select("[data-view=pairs] [data-tags]")
    } == {
        "tomato": 8,
        "berry": 8,
    }


def test_it_does_not_overwrite_another_page(chain):
    Path("r.html").write_text("<!doctype html><p>Mine")
    with pytest.raises(mmil.InputError, match="would overwrite"):
        mmil.report(chain / "features.h5", "r.html")

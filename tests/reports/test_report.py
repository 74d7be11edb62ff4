"""The report, read as text and in a real browser."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from helpers import class_folders, cli, photo, stamp, write_csv, write_vectors
from PIL import Image

import mmil

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
HOSTILE = "<img src=x onerror=document.title='run'> $\\x{$ 猫"


def page(path):
    return BeautifulSoup(Path(path).read_bytes(), "lxml")


def sections(path):
    return {heading["id"] for heading in page(path).select("h2[id]")}


def in_browser(path, query=""):
    """The page after its script has run."""
    quiet = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    quiet += ["--disable-component-update", "--disable-sync", *["--no-sandbox"] * (os.geteuid() == 0)]
    command = [CHROMIUM, "--headless", *quiet, f"--user-data-dir={Path.cwd() / 'profile'}", "--dump-dom"]
    done = subprocess.run(
        [*command, Path(path).resolve().as_uri() + query], capture_output=True, check=True, timeout=120
    )
    return BeautifulSoup(done.stdout, "lxml")


def test_run_ends_with_a_page_that_loads_nothing(chain):
    assert sections(chain / "report.html") == {"evidence", "scores", "codes", "data"}
    found = page(chain / "report.html")
    assert len(found.select(".code")) == 3 * 2
    assert {element["src"][:11] for element in found.select("[src]")} == {"data:image/"}
    assert {element["href"][0] for element in found.select("[href]")} == {"#"}


def test_models_side_by_side_with_evaluates_figures_and_saved_plots(regional):
    probe = mmil.train_classifier(regional / "features.h5", "probe.h5", classifier="svm")
    cli("report", regional / "features.h5", regional / "model.h5", probe, "-o", "r.html", "--figures", "plots")
    rows = {
        cells[0]: cells[1:] for row in page("r.html").select("tr") if (cells := [td.text for td in row.select("td")])
    }
    corloc = mmil.evaluate(regional / "features.h5", model=regional / "model.h5")["corloc"]
    assert (rows["CorLoc"], rows["bags scored"]) == ([f"{100 * corloc:.1f}", "-"], ["12", "12"])
    assert Image.open("plots/probe-precision-and-recall.png").width > 1000


def test_mistakes_are_shown_with_their_regions(chain, tmp_path):
    data = class_folders(tmp_path / "data", 2, seed=5)
    (data / "dots/0.png").rename(data / "bars/wrong.png")
    mmil.report([mmil.extract(data, "f.h5", features="paper"), chain / "model.h5"], "r.html")
    [mistake] = page("r.html").select("details .gallery figure")
    assert (mistake.b.text, len(mistake.select("i"))) == ("dots, but is bars", 1)
    assert "bars/wrong.png" in mistake.small.text


def test_moved_images(tmp_path):
    regions = mmil.propose(class_folders(tmp_path / "data", 2), "regions.h5")
    (tmp_path / "data").rename("moved")
    without = page(mmil.report(regions, "r.html"))
    assert (len(without.select("img")), without.select("tr")[1].text) == (0, "bars2256")
    assert "--images" in without.select_one(".notice").text
    before = stamp(mmil.report(regions, "r.html", images="moved"))
    assert len(page("r.html").select("img")) == 6
    assert stamp(mmil.report(regions, "r.html", images="moved")) == before


def test_a_sweep_is_plotted(chain):
    mmil.cross_validate(chain / "features.h5", per_class=4, method="kmeans", words="5,10", out="sweep.h5")
    assert sections(mmil.report("sweep.h5", "r.html", figures="plots", figure_format="svg")) == {"sweeps"}
    assert "kmeans" in Path("plots/sweep.svg").read_text()


def test_pairs_are_grouped_by_keyword(tiny_backbone):
    nouns = {"bars": "tomato", "dots": "berry"}
    rows = [(f"{i}.png", [*nouns][i % 2]) for i in range(20)]
    for i, (path, name) in enumerate(rows):
        photo(path, [name], i)
    table = write_csv("t.csv", ("path", "caption"), *((path, nouns[name]) for path, name in rows))
    mmil.run(table, "out", features=tiny_backbone, size=56, word_vectors=write_vectors("v.txt"))
    assert sections("out/report.html") == {"evidence", "pairs", "data"}
    assert {each["data-tags"]: len(each.select("img")) for each in page("out/report.html").select("section")} == {
        "tomato": 8,
        "berry": 8,
    }


def test_it_does_not_overwrite_another_page(chain):
    Path("r.html").write_text("<!doctype html><p>Mine")
    with pytest.raises(mmil.InputError, match="would overwrite"):
        mmil.report(chain / "features.h5", "r.html")


@pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
def test_in_a_browser_names_stay_text_and_the_filter_works(tmp_path):
    data = class_folders(tmp_path / "data", 5, ["bars", "dots"])
    (data / "dots").rename(data / HOSTILE)
    (data / "bars" / f"{HOSTILE}.png").touch()
    mmil.run(data, "out", features="hog", clusters=1)
    found = in_browser("out/report.html")
    assert found.title.text == "data · mmil"
    assert not found.select("[onerror], [hidden]")
    assert {HOSTILE, f"bars/{HOSTILE}.png"} <= {cell.text for cell in found.select("td")}
    filtered = in_browser("out/report.html", "?filter=BAR")
    assert {each["data-tags"] for each in filtered.select("[data-tags]:not([hidden])")} == {"bars"}
    assert re.search("onerror", filtered.select_one("[hidden]")["data-tags"])

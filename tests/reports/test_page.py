"""The page, used by clicks and keys in Chromium."""

import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import class_folders, cli, picture, read_csv, write_csv
from playwright.sync_api import expect, sync_playwright

import mmil
from mmil.compute.digests import digest_of
from mmil.data.catalog import Bag, Catalog, Image, TrueBox
from mmil.data.corrections import read_corrections
from mmil.geometry.masks import Objects
from mmil.reports import content
from mmil.reports.sections.cases import Room
from mmil.stores.contents import Header
from mmil.stores.writing import Writer

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="Chromium is not installed")
expect.set_options(timeout=30_000)  # for a busy machine

MARKUP = "<img src=x onerror=document.title='run'> <!--<script> $\\x{$ 猫"
BOX = (10, 20, 60, 70)
# name, split, true label, and the scores of crack and dent. The best that reaches 0.5 is predicted.
CASES = [
    ("hit 10.png", "test", "crack", 0.9, 0.05),
    ("hit 9.png", "test", "dent", 0.1, 0.8),
    ("fine.png", "test", "good", 0.1, 0.15),
    ("a/very/long/path/to/an/overlooked #1 100%.png", "test", "crack", 0.3, 0.1),
    ("alarm.png", "test", "good", 0.2, 0.6),
    ('=mixed, "up".png', "test", "dent", 0.7, 0.2),
    ("trained.png", "train", "crack", 0.4, 0.1),
    ("new.png", "", "", 0.55, 0.1),
]
HIT, _, FINE, OVERLOOKED, ALARM, MIXED, TRAINED, NEW = (case[0] for case in CASES)


def made_up(folder, cases=CASES, at_most_one=True, **more):
    """A store of predictions in which each predicted class has BOX, with its left half as the mask."""
    classes, writer, bags, labels = ["crack", "dent"], Writer(folder / "p.h5", "predictions"), [], []
    for seed, (name, split, label, *scores) in enumerate(cases):
        digest = digest_of(picture(folder / "data" / name, seed=seed, size=(200, 100)).read_bytes())
        truth = tuple(TrueBox(each, BOX, False) for each in classes if each in label)
        bags.append(Bag(name, (Image(name, (), truth, digest, (200, 100)),), split=split, digest=digest))
        labels.append([(1 if each in label else -1) * bool(label) for each in classes])
        scores = np.array(scores)
        said = (scores >= 0.5) & ((scores == scores.max()) | (not at_most_one))
        masks = [np.array([[True, False]])] * 2
        rows = Objects(np.arange(2), scores, np.array([BOX] * 2), np.zeros(2), said, masks).rows()
        rows |= {"bags/scores": scores[None], "bags/predicted": said[None].astype(np.int8)}
        rows["bags/held_out"] = np.array([split == "train"], np.int8)
        writer.append(rows | {"images/heat": np.full((1, 32, 32), 200 * said.any(), np.uint8)})
    settings = {"classes": 2, "use_labels": False, "at_most_one": at_most_one, "thresholds": [0.5, 0.5]} | more
    catalog = Catalog(str(folder / "data"), classes, bags, np.array(labels, np.int8), "good")
    writer.finish(Header("predictions", {"predict": settings}), catalog)
    return folder / "p.h5"


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    folder = tmp_path_factory.mktemp("page")
    return mmil.report(made_up(folder), folder / "out/report.html")


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser):
    """Opens a page in a new profile. No script may fail, and nothing but files may be asked for."""
    errors, requests, contexts = [], [], []

    def opened(path, address="", **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.on("pageerror", lambda error: errors.append(error.stack))
        page.on("request", lambda request: requests.append(request.url))
        page.goto(Path(path).resolve().as_uri() + address)
        page.wait_for_selector("body[data-ready]")
        return page

    yield opened
    for context in contexts:
        context.close()
    assert not errors
    assert all(url.startswith(("file:", "data:", "blob:")) for url in requests)


def shows(page, *names):
    expect(page.locator("#gallery .name")).to_have_text(list(names))


def press(page, name):
    page.get_by_role("button", name=name).click()


def downloaded(page):
    page.keyboard.press("Escape")
    page.click("[data-tab=corrections]")
    with page.expect_download() as download:
        page.click("#download")
    download.value.save_as("corrections.csv")
    return [(row.name, row.action, row.label, row.box) for row in read_corrections(Path("corrections.csv"))]


def test_it_opens_in_plain_words_on_its_mistakes(visit, report):
    page = visit(report)
    text = page.inner_text("main")
    assert "Right on 3 of 6 new images" in text
    assert "That is 50.0%. Guessing the commonest answer every time would get 33.3%" in text
    assert "do not show that the model beats guessing" in text
    assert not re.search(r"\b(bags?|fits?|G-codes?|edited)\b", text)
    expect(page.locator(".cards:visible").first.locator(".name")).to_have_text([OVERLOOKED, MIXED, ALARM])
    page.click("text=1 image called good")
    shows(page, OVERLOOKED)
    page.go_back()
    page.click("[title='dent, called crack']")
    shows(page, MIXED)
    expect(page.locator("#found")).to_contain_text("1 of 8 images")


def test_filters_order_and_search_are_in_the_address(visit, report):
    page = visit(report, "#view=images&sort=name")
    shows(page, MIXED, OVERLOOKED, ALARM, FINE, "hit 9.png", HIT, NEW, TRAINED)
    for name, value, found in (
        ("label", "good", [ALARM, FINE]),
        ("predicted", "good", [OVERLOOKED, FINE, TRAINED]),
        ("split", "unlabelled", [NEW]),
        ("show", "false", [MIXED, ALARM]),
        ("show", "missed", [MIXED, OVERLOOKED, TRAINED]),
        ("show", "mixed", [MIXED]),
    ):
        page.select_option(f"[name={name}]", value)
        shows(page, *found)
        page.select_option(f"[name={name}]", "")
    page.select_option("[name=sort]", "high")
    page.fill("[name=min]", "0.58")
    page.fill("#filter", "DENT")
    shows(page, "hit 9.png", MIXED, ALARM)
    expect(page).to_have_url(re.compile("filter=DENT"))
    shows(visit(report, "#" + page.url.partition("#")[2]), "hit 9.png", MIXED, ALARM)


def test_the_lists_to_review_are_those_that_dump_gives(visit, report):
    page = visit(report)
    for link, table in (("most suspect labels", "suspects"), ("that would teach most", "uncertain")):
        page.click("[data-tab=summary]")
        page.click(f"text={link}")
        shows(page, *(row[0] for row in list(mmil.dump(report.parents[1] / "p.h5", table=table))[1:]))
    page.click("#gallery .card")
    press(page, "Take the prediction")
    assert downloaded(page) == [(NEW, "changed", "crack", None)]


def test_a_picture_opens_large_with_layers_by_keyboard(visit, report):
    page = visit(report, "#view=images")
    page.locator("#gallery .card").first.press("Enter")
    expect(page.locator("#viewer-name")).to_have_text(OVERLOOKED)
    expect(page.locator("#viewer [data-field]")).to_have_text(["crack", "good"])
    expect(page.locator("#stage .original")).to_be_visible()
    page.keyboard.press("ArrowRight")
    expect(page.locator("#viewer-name")).to_have_text(MIXED)
    whole, box, mask = (
        page.locator(f"#stage {each}").first.bounding_box() for each in ("img", "[data-object]", "path")
    )
    scale = 200 / whole["width"]
    placed = [box["x"] - whole["x"], box["y"] - whole["y"], box["width"], mask["width"]]
    assert np.multiply(placed, scale) == pytest.approx([10, 20, 50, 25], abs=0.5)
    for key, layer in {"h": ".heat", "m": ".mask", "b": "[data-object]", "t": ".truth"}.items():
        expect(page.locator(f"#stage {layer}").first).to_be_visible()
        page.keyboard.press(key)
        expect(page.locator(f"#stage {layer}").first).to_be_hidden()
    page.click("#viewer [data-layer=heat]")
    expect(page).to_have_url(re.compile("hide=masks"))
    page.reload()
    expect(page.locator("#stage .heat")).to_be_visible()
    expect(page.locator("#stage .mask")).to_be_hidden()
    page.keyboard.press("Escape")
    expect(page.locator(".card:focus .name")).to_have_text(MIXED)


def test_dragging_the_threshold(visit, report):
    page = visit(report, "#view=threshold")
    rates = page.locator(".rates b")  # recall and false alarms, in training and then in the test
    expect(rates).to_have_text(["0.0%", "-", "50.0%", "0.0%"])
    area = page.locator("#threshold-slider").bounding_box()
    page.mouse.move(area["x"] + area["width"] / 2, area["y"] + 50)
    page.mouse.down()
    page.mouse.move(area["x"] + 0.25 * area["width"], area["y"] + 50)
    expect(rates).to_have_text(["100.0%", "-", "100.0%", "0.0%"])
    page.mouse.move(area["x"], area["y"] + 50)
    page.mouse.up()
    expect(rates).to_have_text(["100.0%", "-", "100.0%", "50.0%"])  # the other good one is still a dent
    expect(page.locator("#threshold-command code")).to_contain_text("--thresholds crack=0 ")
    page.click("text=1 raised")
    shows(page, FINE)


def test_its_command_gives_the_model_that_the_page_showed(visit, regional):
    page = visit(regional / "report.html", "#view=threshold&class=dots")
    scores = sorted(float(row[-1]) for row in list(mmil.dump(regional / "predictions.h5"))[1:])
    page.fill("#threshold-value", f"{(scores[7] + scores[8]) / 2:.9f}")
    cli(*shlex.split(page.inner_text("#threshold-command code"))[1:])
    mmil.predict(regional / "features.h5", "p.csv", model="adjusted.h5", held_out=True)
    page.click("[data-tab=images]")
    page.select_option("[name=predicted]", "dots")
    expect(page.locator("#found")).to_contain_text("40 of 48")
    assert {*page.locator("#gallery .name").all_inner_texts()} == {
        row["name"] for row in read_csv("p.csv") if "dots" in row["label"]
    }


def test_a_class_with_no_threshold_still_need_only_beat_the_negative_label(visit, tmp_path):
    cases = [("faint.png", "test", "crack", 0.45, 0.15), ("dent.png", "test", "dent", 0.1, 0.3), CASES[2]]
    report = mmil.report(made_up(tmp_path, cases, own_thresholds=[None, None]), tmp_path / "r.html")
    shows(visit(report, "#view=images&t:dent=0.2&predicted=crack"), "faint.png")
    shows(visit(report, "#view=images&t:dent=0.2&predicted=good"), FINE)


def test_a_model_of_one_class_an_image_gets_its_command_too(visit, chain):
    model, labels = chain / "model.h5", {}
    for step in range(2):  # the second page starts from the first one's threshold
        store = mmil.predict(chain / "encodings.h5", f"{step}.h5", model=model)
        header, *rows = mmil.dump(store)
        name, scores = header[2 + step].removeprefix("score:"), sorted(float(row[2 + step]) for row in rows)
        page = visit(mmil.report([store, model], Path(f"{step}.html").absolute()), f"#view=threshold&class={name}")
        page.fill("#threshold-value", f"{(scores[9] + scores[10]) / 2:.9f}")
        cli(*shlex.split(page.inner_text("#threshold-command code"))[1:-1], model := Path(f"adjusted{step}.h5"))
        labels = {
            row["name"]: row["label"] for row in read_csv(mmil.predict(chain / "encodings.h5", "p.csv", model=model))
        }
        page.click("[data-tab=images]")
        page.select_option("[name=predicted]", name)
        expected = {bag for bag, label in labels.items() if label == name}
        expect(page.locator("#gallery .name")).to_have_count(len(expected))
        assert {*page.locator("#gallery .name").all_inner_texts()} == expected
        assert step or len(expected) == 14


def test_corrections_survive_a_reload_and_download_as_one_table(visit, report):
    page = visit(report, "#view=images")
    page.click("#gallery .card")
    page.keyboard.press("c")  # confirms, and goes on to MIXED
    page.click("#accept-0")  # a crack's box, so the label follows
    page.click("#redraw-1")
    page.select_option("#box-label", "crack")
    area = page.locator("#stage .shot").bounding_box()
    page.mouse.move(area["x"] + 0.75 * area["width"], area["y"] + 0.8 * area["height"])
    page.mouse.down()
    page.mouse.move(area["x"] + 0.5 * area["width"], area["y"] - 10)
    page.mouse.up()
    page.click("#next")
    press(page, "Reject")
    page.fill("#other-label", "@scratch")
    page.keyboard.press("Enter")
    page.click("#next")
    page.keyboard.press("2")
    press(page, "Undo")
    expect(page).to_have_url(re.compile("open=trained"))
    page.reload()
    page.wait_for_selector("#viewer[open]")
    assert sorted(downloaded(page), key=str) == sorted(
        [
            (OVERLOOKED, "confirmed", "crack", None),
            (MIXED, "changed", "crack", None),
            (MIXED, "accepted", "crack", BOX),
            (MIXED, "redrawn", "crack", (100, 0, 150, 80)),
            (ALARM, "rejected", "dent", BOX),
            (ALARM, "changed", "@scratch", None),
        ],
        key=str,
    )
    assert not any(cell.startswith(("=", "@")) for row in read_csv("corrections.csv") for cell in row.values())
    expect(page.locator("#test-edits")).to_contain_text("You changed 2 test labels after seeing predictions")


def test_several_labels_an_image(visit, tmp_path):
    cases = [("both.png", "test", "dent", 0.9, 0.8), ("one.png", "test", "crack dent", 0.9, 0.1)]
    page = visit(mmil.report(made_up(tmp_path, cases, at_most_one=False), "r.html"), "#view=images&sort=name")
    expect(page.locator("#gallery [data-field]")).to_have_text(["dent", "crack, dent", "crack, dent", "crack"])
    expect(page.locator("#gallery .badges")).to_have_text(["False alarm", "Missed"])
    page.click("#gallery .card")
    page.click("[data-label=crack]")
    page.click("#add-box")
    page.fill("#x0", "150")
    page.click("#save-box")
    assert {row[1:] for row in downloaded(page)} == {
        ("changed", "dent", None),
        ("changed", "crack", None),
        ("redrawn", "dent", (150, 0, 200, 100)),
    }


def test_the_loop_with_names_that_look_like_markup(visit, tmp_path):
    data = class_folders(tmp_path / "data", 6, ["bars", "dots"])
    (data / "dots").rename(data / MARKUP)
    (data / "bars" / f"{MARKUP}.png").touch()
    options = {"features": "hog", "clusters": 1, "per_class": 4}
    mmil.run(data, "out", **options)
    page = visit("out/report.html", "#view=images&split=test&label=bars")
    page.click("#gallery .card")
    name = page.inner_text("#viewer-name")
    page.keyboard.press("1")
    assert downloaded(page) == [(name, "changed", MARKUP, None)]
    assert (page.title(), page.locator("[onerror]").count()) == ("data · mmil", 0)
    mmil.run(data, "out", corrections="corrections.csv", **options)
    page = visit("out/report.html", "?filter=BAR")
    assert "Test labels were edited after seeing predictions (1 image)" in page.inner_text("main")
    assert {each.get_attribute("data-tags") for each in page.locator("[data-tags]:not([hidden])").all()} == {"bars"}
    assert downloaded(page) == [(name, "changed", MARKUP, None)]  # though this browser never saw it


def test_models_take_turns_and_a_model_gives_heat_maps(visit, regional):
    probe = mmil.train_classifier(regional / "features.h5", "probe.h5", classifier="svm")
    page = visit(mmil.report([regional / "features.h5", regional / "model.h5", probe], "r.html"), "#view=images")
    expect(page.locator("#gallery .card")).to_have_count(12)
    expect(page.locator("#gallery .heat").first).to_be_visible()
    page.select_option("[name=model]", label="probe.h5")
    expect(page.locator("#gallery .heat")).to_have_count(0)


def test_a_bag_of_several_images(visit, chain):
    rows = [(chain / f"data/{name}/{i}.png", "burst", "dots") for name, i in (("dots", 7), ("lines", 7))]
    store = mmil.predict(write_csv("t.csv", ("path", "bag", "label"), *rows), "p.h5", model=chain / "model.h5")
    page = visit(mmil.report(store, "r.html"), "#open=burst")
    for number, (path, *_) in enumerate(rows):
        page.click(f"#image-{number}")
        assert page.get_by_text("Open the original").evaluate("link => link.href") == path.resolve().as_uri()


def test_what_is_left_out_is_counted_and_originals_stand_in(visit, tmp_path, monkeypatch):
    monkeypatch.setattr(content, "Room", lambda: Room(boxes=4, pictures=2))
    page = visit(mmil.report(made_up(tmp_path), "r.html"), "#view=images")
    expect(page.locator(".left-out")).to_contain_text(re.compile(r"copies of 6 of 8 images.*boxes of 5 images", re.S))
    expect(page.locator("#gallery .original")).to_have_count(6)
    (tmp_path / "data").rename("gone")
    page = visit("r.html", "#view=images")
    expect(page.locator("#gallery img")).to_have_count(2)
    expect(page.locator("#gallery .absent")).to_have_count(6)


def test_on_a_dark_phone(visit, report):
    page = visit(report, viewport={"width": 360, "height": 700}, color_scheme="dark", has_touch=True)
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(18, 22, 28)"
    for tab in ("summary", "threshold", "corrections", "data", "images"):
        page.tap(f"[data-tab={tab}]")
        expect(page.locator(f"[data-view={tab}]")).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.tap("#gallery .card")
    page.tap("[data-label=dent]")
    expect(page.locator("#label-state")).to_have_text("changed")

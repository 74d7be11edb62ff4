"""Keywords from the three services, against local stand-ins."""

import asyncio
import io
import json
import logging
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import arrays, assert_same_arrays, cli, read_csv, rows_by_bag, stamp, write_csv, write_vectors
from PIL import Image
from web_mocks import KEY, answer, coloured, html

import mmil
from mmil.web import client

PAID = ["google-vision", "serpapi"]
NOUNS = ["dog", "zebra", "hat"]


@pytest.fixture
def photos(tmp_path, web):
    for number, noun in enumerate(NOUNS):
        coloured(tmp_path / f"photos/{number}.png", number)
        web.show(number, answer(html(f"A {noun} by a wall")), number, title=f"The {noun}")
    return tmp_path / "photos"


def crawl(data, source, out="k.h5", **options):
    options = {"word_vectors": write_vectors("words.txt"), "cache": "cache", "host_rate": 100} | options
    return mmil.crawl_keywords(data, out, source=source, **options)


def words(path="k.h5"):
    return {name: found.tolist() for name, found in rows_by_bag(path, "instances/word").items()}


def listed(path="k.h5"):
    return dict(list(mmil.dump(path, table="skipped"))[1:])


async def never():
    yield b"<p>"
    await asyncio.sleep(60)


def google_error(code):
    return answer({"responses": [{"error": {"code": code, "message": "Bad image data."}}]})


@pytest.mark.parametrize("source", [*PAID, "clip"])
def test_each_service_gives_keywords_and_is_asked_once(photos, web, source):
    source = web.service if source == "clip" else source
    (photos / "copy.png").write_bytes((photos / "0.png").read_bytes())
    assert crawl(photos, source, dry_run=True) == {"bags": 4, "calls": 3, "paid_calls": 3 * (source in PAID)}
    assert (web.requests, Path("k.h5").exists(), Path("cache").exists()) == ([], False, False)
    before = stamp(crawl(photos, source))
    assert [found[0] for found in words().values()] == [*NOUNS, "dog"]
    assert ("wall" in words()["0.png"]) == (source in PAID)  # only a page says so
    asked = len(web.requests)
    assert stamp(crawl(photos, source)) == before
    Path("only.txt").write_text("zebra")
    assert words(crawl(photos, source, "other.h5", vocabulary="only.txt", keywords=1))["1.png"] == ["zebra"]
    assert crawl(photos, source, "third.h5", dry_run=True)["calls"] == 0
    assert (len(web.requests), len(web.searches)) == (asked, 3)


def test_weights_by_hand(tmp_path, web):
    found = {
        "bestGuessLabels": [{"label": "dog"}],
        "webEntities": [{"entityId": "/m/1"}, {"description": "Hat", "score": 7}, {"description": "Leaf"}],
        "pagesWithMatchingImages": [{"pageTitle": "A <b>zebra</b>"}, {"pageTitle": "A berry", "url": None}, 5],
    }
    web.faults[0] = [answer({"responses": [{"webDetection": found, "error": {"code": 14}}]})]
    store = arrays(crawl(coloured(tmp_path / "a.png", 0), "google-vision"))
    first = 2 / 3 / (1 + 0.5**0.5)
    own = {"dog": 0.4**0.5 / 3, "hat": 0.4**0.5 / 3, "leaf": 0.2**0.5 / 3}
    weights = dict(zip(store["instances/word"], store["instances/weight"], strict=True))
    assert weights == pytest.approx(own | {"zebra": first, "berry": 2 / 3 - first})


@pytest.mark.parametrize("source", PAID)
def test_what_is_sent_is_small_upright_and_without_metadata(tmp_path, web, source):
    exif = Image.Exif()
    exif[0x0112], exif[0x010F] = 6, "SecretCamera"
    noise = np.random.default_rng(0).integers(256, size=(1280, 1920, 3), dtype=np.uint8)
    Image.fromarray(noise).save(tmp_path / "a.jpg", exif=exif, comment="SecretNote", xmp=b"SecretPlace", quality=95)
    crawl(tmp_path / "a.jpg", source)
    [sent] = web.uploads
    assert (Image.open(io.BytesIO(sent)).size, len(sent) < 500_000) == ((427, 640), True)
    assert b"Secret" not in sent
    assert b"Exif" not in sent


@pytest.mark.parametrize("source", PAID)
def test_no_match_is_a_result_and_a_failure_is_tried_again(photos, web, source):
    coloured(photos / "3.png", 3)
    lens_error = answer({"search_metadata": {"status": "Error"}, "error": "We couldn't get results"}, 503)
    web.faults[0] = [answer({"error": "Slow down"}, 429, Retry_After=0), answer(status=500), None, answer(b"<html>")]
    web.faults[1] = [google_error(3)] if source == "google-vision" else [lens_error] * 5
    web.faults[2] = [google_error(8), google_error(14)] if source == "google-vision" else []
    crawl(photos, source)
    assert {name: found[:1] for name, found in words().items()} == {"0.png": ["dog"], "2.png": ["hat"], "3.png": []}
    assert listed().keys() == {"1.png", "3.png"}
    assert ("Bad image data" if source == "google-vision" else "HTTP 503") in listed()["1.png"]
    assert listed()["3.png"] == f"{source} found no similar image"
    asked = len(web.searches)
    assert (words(crawl(photos, source))["1.png"][0], len(web.searches)) == ("zebra", asked + 1)
    assert_same_arrays("k.h5", crawl(photos, source, "fresh.h5"))


@pytest.mark.parametrize("source", PAID)
def test_max_calls_caps_searches_and_uploads(photos, web, source):
    assert crawl(photos, source, max_calls=2, dry_run=True)["paid_calls"] == 2
    crawl(photos, source, max_calls=2)
    assert (len(web.searches), len(web.uploads), len(words())) == (2, 2, 2)
    assert "--max-calls 2" in next(iter(listed().values()))
    assert (len(words(crawl(photos, source, max_calls=2))), len(web.searches)) == (3, 3)


def test_retries_count_towards_the_cap(photos, web):
    web.faults[0] = [answer(status=500)] * 9
    with pytest.raises(mmil.InputError, match="--max-calls 2"):
        crawl(photos / "0.png", "google-vision", max_calls=2)
    assert len(web.searches) == 2


def test_serpapis_failures_are_free_and_do_not_count(photos, web):
    failed = answer({"search_metadata": {"status": "Error"}, "error": "We couldn't get results"})
    for number in range(3):
        web.faults[number] = [answer({"error": "Slow down"}, 429), answer(status=503), failed]
    web.credit = 10
    assert (len(words(crawl(photos, "serpapi", max_calls=2))), web.credit) == (2, 8)


def test_serpapis_hourly_limit_is_named_and_ends_the_asking(tmp_path, web, caplog):
    for number in range(100):
        coloured(tmp_path / f"photos/{number:02}.png", number)
        web.faults[number] = [answer({"error": "Throughput exceeded"}, 429)] * 5 * (number >= 1)
    crawl("photos/00.png", "serpapi")
    crawl("photos", "serpapi", max_calls=10)
    left = {cause for name, cause in listed().items() if name >= "01"}
    assert {"searches for this hour are used up" in cause for cause in left} == {True}
    assert "run again in an hour" in caplog.text
    assert len({*web.uploads}) < 40
    web.faults.clear()
    assert len(words(crawl("photos", "serpapi"))) == 100


@pytest.mark.parametrize("source", PAID)
def test_a_wrong_key_stops_at_once_and_is_not_shown(photos, web, source):
    wrong = dict.fromkeys(("GOOGLE_API_KEY", "SERPAPI_API_KEY"), "wrong-key-123")
    options = "--source", source, "--word-vectors", write_vectors("words.txt"), "--cache", "cache", "-o", "k.h5"
    done = cli("crawl-keywords", photos, *options, status=2, env=os.environ | wrong)
    assert "refused the key" in done.stderr.splitlines()[-1]
    assert "wrong-key" not in done.stderr
    assert (len(web.requests), Path("k.h5").exists()) == (1, False)


def test_a_missing_key_or_a_cache_that_cannot_be_written_sends_nothing(photos, web, monkeypatch):
    Path("file").touch()
    with pytest.raises(mmil.InputError, match="--cache"):
        crawl(photos, "serpapi", cache="file")
    monkeypatch.delenv("SERPAPI_API_KEY")
    with pytest.raises(mmil.InputError, match="SERPAPI_API_KEY is not set"):
        crawl(photos, "serpapi")
    Path("serpapi").mkdir()
    with pytest.raises(mmil.InputError, match="both a service and a file"):
        crawl(photos, "serpapi")
    assert web.requests == []


def test_spent_credit_stops_the_run_and_keeps_what_was_paid_for(photos, web):
    web.credit = 2
    with pytest.raises(mmil.InputError, match="no credit left"):
        crawl(photos, "serpapi")
    web.credit = 1
    assert len(words(crawl(photos, "serpapi"))) == 3


def test_the_key_reaches_no_file_log_or_message(photos, web, caplog, tmp_path):
    web.matches[0].append((f"A hat {KEY}", f"{web.sites[0]}/x?from={KEY}"))
    web.faults[1] = [answer({"error": f"Bad request /search?api_key={KEY}"}, 400)]
    web.faults[2] = [None] * 5
    with caplog.at_level(logging.DEBUG):
        crawl(photos, "serpapi")
    assert listed().keys() == {"1.png", "2.png"}
    assert KEY not in caplog.text
    assert not [path for path in tmp_path.rglob("*") if path.is_file() and KEY.encode() in path.read_bytes()]
    assert not [request for request in web.requests if request.host != web.service and KEY in str(request)]


def test_a_service_that_never_finishes_is_a_listed_failure(photos, web, monkeypatch):
    monkeypatch.setattr(client, "CALL_SECONDS", 3.0)
    web.faults[1] = [answer(never)]
    assert (listed(crawl(photos, "google-vision")), len(words())) == (
        {"1.png": "google-vision: no whole answer in 3 s"},
        2,
    )


def test_a_service_that_is_down_is_given_up(tmp_path, web):
    for number in range(120):
        coloured(tmp_path / f"photos/{number}.png", number)
        web.faults[number] = [answer(status=503)] * 5
    with pytest.raises(mmil.InputError, match="none of its files"):
        crawl("photos", "google-vision")
    assert len({*web.uploads}) < 60


def test_clip_retrieval_needs_its_index_named_and_its_password_is_not_kept(photos, web):
    web.indices = ["laion", "coyo"]
    with pytest.raises(mmil.InputError, match="has the indices laion, coyo"):
        crawl(photos, web.service)
    with pytest.raises(mmil.InputError, match="does not answer as a clip-retrieval server"):
        crawl(photos, f"{web.service}/elsewhere")
    crawl(photos, web.service.replace("//", "//me:hunter2@") + "/knn-service#coyo")
    assert json.loads(web.searches[0].body)["indice_name"] == "coyo"
    assert web.searches[0].headers["authorization"] == "Basic bWU6aHVudGVyMg=="
    assert mmil.info("k.h5")["recipe"]["crawl-keywords"]["service"] == f"{web.service}#coyo"
    assert b"hunter2" not in Path("k.h5").read_bytes()


def test_a_model_contacts_no_service_unless_the_call_names_one(tmp_path, web):
    for number in range(12):
        coloured(tmp_path / f"photos/{number}.png", number)
        web.matches[number] = [(f"A {NOUNS[number % 2]}", "")]
    rows = [(f"photos/{number}.png", NOUNS[number % 2]) for number in range(10)]
    model = mmil.train_classifier(crawl(write_csv("t.csv", ("path", "label"), *rows), "serpapi"), "m.h5")
    with pytest.raises(mmil.InputError, match="--source"):
        mmil.predict("photos", "p.csv", model=model)
    assert len(web.searches) == 10
    predicted = read_csv(mmil.predict("photos", "p.csv", model=model, source="serpapi", cache="cache"))
    assert [row["label"] for row in predicted] == [NOUNS[int(row["name"][:-4]) % 2] for row in predicted]
    assert len(web.searches) == 12


def test_a_model_is_trained_again_when_a_failed_image_gains_keywords(tmp_path, web, tiny_backbone):
    for number in range(8):
        coloured(tmp_path / f"photos/{NOUNS[number % 2]}/{number}.png", number)
        web.matches[number] = [(f"A {NOUNS[number % 2]}", "")]
    web.faults[0] = [google_error(3)]
    features = mmil.extract("photos", "f.h5", features=tiny_backbone, size=56)
    before = stamp(mmil.train_classifier([features, crawl(features, "google-vision")], "m.h5", epochs=1))
    assert stamp(mmil.train_classifier([features, crawl(features, "google-vision")], "m.h5", epochs=1)) != before


def test_ctrl_c_ends_a_crawl_promptly_and_keeps_the_replies(photos, web):
    slow = web.show(0, answer(never))
    options = "--source", "serpapi", "--word-vectors", write_vectors("words.txt"), "--cache", "cache", "-o", "k.h5"
    with subprocess.Popen(
        [sys.executable, "-m", "mmil", "crawl-keywords", photos, *options], stderr=subprocess.PIPE
    ) as run:
        while not (web.asked(slow) and len(web.searches) == 3) and run.poll() is None:
            time.sleep(0.02)
        run.send_signal(signal.SIGINT)
        assert (run.wait(8), b"Traceback" in run.stderr.read()) == (130, False)  # a page may take 10 s
    assert crawl(photos, "serpapi", dry_run=True)["paid_calls"] == 0

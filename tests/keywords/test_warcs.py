import io
from compression import zstd

import brotlicffi
import pytest
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

from mmil.data.corpora import Corpus

SITE = "https://example.org/"


def page(source, **headers):
    return (
        "a/page",
        200,
        {"Content_Type": "text/html; charset=utf-8"} | headers,
        f'<img src="{source}" alt="A cow">'.encode(),
    )


def image(url, status=200):
    return url, status, {"Content_Type": "image/png"}, b"pixels"


def moved(url, target):
    return url, 301, {"Content_Type": "text/html", "Location": target}, b"Moved"


def packed(record, coding="br"):
    url, status, headers, body = record
    compress = {"br": brotlicffi, "zstd": zstd}[coding].compress
    return url, status, headers | {"Content_Encoding": coding}, compress(body * (20 if b"<" in body else 1))


def corpus(folder, *records):
    with (folder / "crawl.warc.gz").open("wb") as file:
        writer = WARCWriter(file)
        for url, status, headers, body in records:
            pairs = [(name.replace("_", "-"), value) for name, value in headers.items()]
            http = StatusAndHeaders(f"{status} -", pairs, protocol="HTTP/1.1")
            writer.write_record(writer.create_warc_record(SITE + url, "response", io.BytesIO(body), http_headers=http))
    return Corpus(folder / "crawl.warc.gz").entries


@pytest.mark.parametrize(
    ("records", "url"),
    [
        ([packed(page("/cow")), packed(image("cow"))], "cow"),
        ([packed(page("/cow"), "zstd"), packed(image("cow"), "zstd")], "cow"),
        ([page("/cow", Content_Encoding="br"), image("cow")], "cow"),
        ([page("/cow", Content_Encoding="zstd"), image("cow")], "cow"),
        ([page("../vache à lait.png#top"), image("vache%20%C3%A0%20lait.png")], "vache%20%C3%A0%20lait.png"),
        ([page("//EXAMPLE.org:443/c%6fw?size=a b"), image("cow?size=a%20b")], "cow?size=a%20b"),
        ([image("new/cow"), page("old"), moved("a/old", "../older"), moved("older", SITE + "new/cow")], "new/cow"),
    ],
)
def test_an_image_is_found_however_its_page_reaches_it(tmp_path, records, url):
    [entry] = corpus(tmp_path, *records).values()
    assert (entry.name, entry.read(), entry.passages[0][:2]) == (SITE + url, b"pixels", ("A cow", 1))


def test_loops_and_errors_give_no_image_and_an_unread_page_is_named(tmp_path, caplog):
    loop, gone = [page("/x"), moved("x", "/y"), moved("y", "/x")], [page("/gone"), image("gone", 404)]
    entries = corpus(tmp_path, *loop, *gone, page("/cow", Content_Encoding="compress"), page("/cow"), image("cow"))
    assert list(entries) == [SITE + "cow"]
    assert f"left out 1 page: {SITE}a/page (compressed with compress)" in caplog.text

"""Nouns, pages, corpora, search and word vectors."""

import gzip
import io
import json
import shutil
import struct
import tarfile

import numpy as np
import pytest
from helpers import SHARED, arrays, needs_shared, photo, stamp, write_csv, write_vectors
from PIL import Image, ImageOps
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

import mmil
from mmil.data.corpora import Corpus
from mmil.keywords import search
from mmil.keywords.nouns import nouns_of
from mmil.keywords.pages import Page
from mmil.keywords.synonyms import are_synonyms, companions
from mmil.keywords.vectors import WordVectors, vector_settings
from mmil.keywords.voting import Match, Passage, vote


@pytest.mark.parametrize(
    ("text", "nouns"),
    [
        ("A man rides a horse past two sheep and a TV stand.", "man horse sheep tv stand"),
        ("Women With Their Children's Bikes", "woman child bike"),
        ("dog, sofa, stand, glasses", "dog sofa stand glass"),
        ("see https://example.org/cats IMG_0042.jpg", ""),
    ],
)
def test_nouns(text, nouns):
    assert [noun.lemma for noun in nouns_of(text)] == nouns.split()


def test_compounds():
    nouns = nouns_of("Two Fire Engines, a teddy-bear on dining tables, and a fire. Engines.")
    assert [noun.lemma for noun in nouns] == ["fire engine", "teddy bear", "dining table", "table", "fire", "engine"]


def test_a_vocabulary_adds_compounds(tmp_path):
    photo("a.png", [], 0)
    table = write_csv("t.csv", ("path", "caption"), ("a.png", "Heat affected zones by a hot dog and a dining table"))
    (tmp_path / "nouns.txt").write_text("Heat-affected  zone\ndog\ntable")
    keywords = mmil.crawl_keywords(table, "k.h5", vocabulary="nouns.txt", word_vectors=write_vectors("v.txt"))
    assert arrays(keywords)["instances/word"].tolist() == ["heat affected zone", "table"]


def test_synonyms_are_told_from_words_that_go_together():
    words = ["cat", "kitten", "camera", "train", "track", "freight train", "train track", "man", "woman", "hat"]
    vectors = WordVectors(vector_settings(None))(words)
    found = [np.flatnonzero(are_synonyms(words, vectors, first)).tolist() for first in (0, 3, 7)]
    assert found == [[0, 1], [3, 5], [7, 8]]


def test_an_object_keeps_only_its_own_names():
    words = ["cat", "tabby cat", "camera", "water", "boat", "sky", "man", "bike"]
    looks, bags = np.eye(4)[[0, 0, 0, 1, 1, 2, 3, 3]], np.array([9, 2, 5, 9, 5, 5, 9, 5])
    assert np.array(words)[companions(words, np.eye(8), bags, looks)].tolist() == ["camera", "water"]


def test_true_names_stay_and_scenery_goes():
    words = ["bike", "motorcycle", "motorbike", "airplane", "jet", "cat", "dog", "car", "road", "lake"]
    angles = np.radians([0, 40, 42, 0, 10, 0, 28, 0, 60, 0])  # within the plane of each group
    looks, plane = np.zeros((10, 5, 2)), [0, 0, 0, 1, 1, 2, 2, 3, 3, 4]
    looks[range(10), plane] = np.column_stack([np.cos(angles), np.sin(angles)])
    vectors = WordVectors(vector_settings(None))(words)
    found = companions(words, vectors, np.arange(10, 0, -1), looks.reshape(10, 10))
    assert np.array(words)[found].tolist() == ["dog", "road"]


def test_names_are_marked():
    assert [tuple(noun) for noun in nouns_of("A Train in London")] == [("train", False), ("london", True)]


@pytest.mark.parametrize(
    "text", ["Ein Hund läuft über die Wiese", "Un chien noir dans le jardin", "草地上的一只狗", "Собака на траве"]
)
def test_other_languages_are_recognised(text):
    assert nouns_of(text) is None


def test_votes_by_hand():
    one = Match(0.75, [Passage("A dog.", 3, "a"), Passage("A dog and a cat.", 1, "b"), Passage("Собака", 9, "c")])
    found, foreign = vote([one, Match(0.25, [Passage("Two cats on a sofa.", 1, "d")])], None, 2)
    assert [(k.word, k.weight, k.documents) for k in found] == [("dog", 0.75, ["a", "b"]), ("cat", 0.625, ["b", "d"])]
    assert foreign == 1
    assert [keyword.word for keyword in vote([one], {"cat"}, 5)[0]] == ["cat"]


PAGE = """<meta charset=iso-8859-1><title>Farm café</title><nav><p>Menu</p></nav><script>var tractor</script>
<p>Furthest barn.</p><p>Far fence.</p><p>Near goat.</p>
<figure><img src="{}" alt="A cow"><figcaption>The calf</figcaption></figure><p>Next pig.</p>"""


def test_a_pages_nearer_text_weighs_more():
    [(addresses, texts)] = Page(PAGE.format("a.png").encode("latin-1")).images()
    assert addresses == ["a.png"]
    assert dict(texts) == {
        "The calf": 1,
        "A cow": 1,
        "Near goat.": 0.4,
        "Next pig.": 0.4,
        "Farm café": 0.3,
        "Far fence.": 0.2,
    }


@needs_shared
def test_real_pages():
    def texts(name):
        return [text for _, found in Page((SHARED / "web_pages" / name).read_bytes()).images() for text, _ in found]

    assert np.mean([nouns_of(text) is None for text in texts("wikipedia_2.html")]) < 0.1
    assert np.mean([nouns_of(text) is None for text in texts("globalvoices_de.html") if len(text) > 80]) > 0.8
    with pytest.raises(mmil.InputError, match="no image with text"):
        Corpus(SHARED / "web_pages/common_crawl.warc.gz")


def make_corpus(form, folder):
    photo(folder / "my cow.png", ["dots"], 0)
    content = (folder / "my cow.png").read_bytes()
    if form == "table":
        return write_csv(folder / "c.csv", ("image", "caption"), ("my cow.png", "A cow"))
    if form == "coco":
        coco = {"images": [{"id": 7, "file_name": "my cow.png"}], "annotations": [{"image_id": 7, "caption": "A cow"}]}
        (folder / "c.json").write_text(json.dumps(coco))
        return folder / "c.json"
    if form == "txt":
        (folder / "my cow.txt").write_text("A cow\n")
    if form == "tar":
        with tarfile.open(folder / "00000.tar", "w") as archive:
            for name, data in (("000000017.png", content), ("000000017.txt", b"A cow"), ("000000017.json", b"{}")):
                member = tarfile.TarInfo(name)
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    if form == "html":
        photo(folder.parent / "private.png", [], 1)
        (folder / "page.html").write_text(
            PAGE.format("my%20cow.png") + '<img src="../private.png" alt="No">', "latin-1"
        )
    if form == "warc":
        with (folder / "crawl.warc.gz").open("wb") as file:
            writer = WARCWriter(file)
            for url, kind, data in (
                ("a/page", "text/html", PAGE.format("../cow").encode("latin-1")),
                ("cow", "image/png", content),
            ):
                headers = StatusAndHeaders("200 OK", [("Content-Type", kind)], protocol="HTTP/1.1")
                writer.write_record(
                    writer.create_warc_record(
                        f"https://example.org/{url}", "response", io.BytesIO(data), http_headers=headers
                    )
                )
    return folder


@pytest.mark.parametrize("form", ["table", "coco", "txt", "tar", "html", "warc"])
def test_every_form_of_corpus(tmp_path, form):
    [entry] = Corpus(make_corpus(form, tmp_path / "corpus")).entries.values()
    assert entry.read() == (tmp_path / "corpus/my cow.png").read_bytes()
    assert ("A cow", 1) in [passage[:2] for passage in entry.passages]


def test_search_equals_a_full_sort(monkeypatch):
    monkeypatch.setattr(search, "_QUERIES", 7)
    queries, corpus = (np.random.default_rng(n).normal(size=(n, 24)).astype(np.float16) for n in (20, 2500))
    expected = np.argsort(-queries.astype(float) @ corpus.T.astype(float))[:, :9]
    np.testing.assert_array_equal(search.nearest(queries, corpus, 9, jobs=2), expected)


def test_a_query_finds_neither_itself_nor_its_copies_and_the_index_is_reused(tmp_path, tiny_backbone):
    photo("query/a.png", ["bars", "dots"], 0)
    photo("corpus/other.png", ["bars", "dots"], 1)
    image = Image.open(shutil.copy("query/a.png", "corpus/same.png"))
    image.resize((70, 70)).save("corpus/small.jpg", quality=40)
    ImageOps.pad(image.resize((100, 80)), (100, 100), color="white").save("corpus/padded.jpg")
    for name in ("same", "small", "padded", "other"):
        (tmp_path / f"corpus/{name}.txt").write_text("A zebra" if name == "other" else "A leak")
    features = mmil.extract("query", "f.h5", features=tiny_backbone, size=56)
    options = {"word_vectors": write_vectors("v.txt"), "index": "index.h5"}
    store = arrays(mmil.crawl_keywords(features, "k.h5", source="corpus", **options))
    assert (store["instances/word"].tolist(), store["instances/documents"].tolist()) == (["zebra"], ['["other.txt"]'])
    before = stamp(tmp_path / "index.h5")
    mmil.crawl_keywords(features, "k.h5", source="corpus", keywords=3, **options)
    assert stamp(tmp_path / "index.h5") == before
    (tmp_path / "corpus/other.txt").write_text("A yak")
    mmil.crawl_keywords(features, "k.h5", source="corpus", **options)
    assert list(mmil.dump("k.h5"))[1] == ("a.png", "yak", 1)
    from_images = mmil.crawl_keywords("query", "d.h5", source="index.h5", word_vectors="v.txt")
    assert list(mmil.dump(from_images)) == list(mmil.dump("k.h5"))


def test_own_captions_with_a_vocabulary_and_foreign_text(tmp_path, caplog):
    captions = ["Two dogs on a sofa.", "Ein Hund läuft über die Wiese", ""]
    for i in range(3):
        photo(f"{i}.png", [], 0)  # copies, which must keep their own words
    table = write_csv("t.csv", ("path", "caption"), *((f"{i}.png", text) for i, text in enumerate(captions)))
    (tmp_path / "nouns.txt").write_text("Dogs\r\ncat\r\n")
    for label in (None, "x"):
        write_csv(
            "t.csv", ("path", "caption", "label"), *((f"{i}.png", text, label) for i, text in enumerate(captions))
        )
        keywords = mmil.crawl_keywords(table, "k.h5", vocabulary="nouns.txt", word_vectors=write_vectors("v.txt"))
        assert list(mmil.dump(keywords)) == [("name", "keyword", "weight"), ("0.png", "dog", 1)]
    assert "not English for 1 bag (1.png)" in caplog.text
    assert "no keywords for 2 bags" in caplog.text


def test_the_text_model_puts_synonyms_together():
    sofa, couch, horse = WordVectors(vector_settings(None))(["sofa", "couch", "horse"]).astype(float)
    assert len(sofa) == 128
    assert sofa @ couch > 0.7 > 0.4 > sofa @ horse


def test_vector_files_of_every_format_agree(tmp_path):
    words = {"Dog": (3, 4, 0), "dog": (9, 9, 9), "cat": (0, 0, 2)}
    glove = "".join(f"{word} {x} {y} {z}\n" for word, (x, y, z) in words.items())
    binary = b"3 3\n" + b"".join(word.encode() + b" " + struct.pack("<3f", *v) + b"\n" for word, v in words.items())
    for name, content in (
        ("g.txt", glove.encode()),
        ("w.vec", f"3 3\n{glove}".encode()),
        ("w.bin.gz", gzip.compress(binary)),
    ):
        (tmp_path / name).write_bytes(content)
        vectors = WordVectors(vector_settings(tmp_path / name))(["dog", "cat", "yak"])
        np.testing.assert_allclose(
            vectors, np.pad([[0.6, 0.8, 0], [0, 0, 1], [0, 0, 0]], ((0, 0), (0, 125))), atol=1e-3
        )
    (tmp_path / "g.txt").write_text("not a vector file")
    with pytest.raises(mmil.InputError, match="not a word2vec or GloVe file"):
        WordVectors(vector_settings(tmp_path / "g.txt"))(["dog"])

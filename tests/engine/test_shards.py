import logging
import shutil
from pathlib import Path

import pytest
from helpers import arrays, assert_same_arrays, class_folders, cli, picture, read_csv, stamp, write_csv, write_vectors

import mmil


def shards(stage, *inputs, count=3, name="part", suffix="h5", **options):
    return [stage(*inputs, f"{name}.{i}.{suffix}", shard=f"{i}/{count}", **options) for i in range(count)]


@pytest.fixture
def data(tmp_path):
    """A table in no order, with a bag of two, a missing file and a damaged one."""
    class_folders(tmp_path / "data", 3)
    (tmp_path / "data/bars/1.png").write_text("no")
    paths = sorted(Path("data").glob("*/*"), key=lambda path: path.name, reverse=True)
    rows = [(path, path.parent.name, f"A {['dog', 'hat'][i % 2]}", i) for i, path in enumerate(paths)]
    return write_csv("t.csv", ("path", "label", "caption", "bag"), *rows, ("data/gone.png", *rows[0][1:]))


@pytest.mark.parametrize("count", [1, 3, 12])  # some of 12 are empty, and one has only the damaged file
def test_merged_shards_equal_the_whole(data, count):
    for stage, options in (
        (mmil.propose, {"method": "bing", "max_regions": 5}),
        (mmil.extract, {"features": "hog"}),
        (mmil.crawl_keywords, {"word_vectors": write_vectors("words.txt")}),
    ):
        parts = shards(stage, data, count=count, name=stage.__name__, **options)
        merged = mmil.merge(parts[::-1], f"{stage.__name__}.h5")
        assert_same_arrays(merged, stage(data, f"{stage.__name__}-whole.h5", **options))
        assert "shard" not in mmil.info(merged)
        before = stamp(merged)
        assert stamp(mmil.merge(parts, merged)) == stamp(stage(data, merged, **options)) == before


def test_what_is_made_from_a_shard_is_that_shard(data):
    features = mmil.extract(mmil.propose(data, "r.h5"), "f.h5", features="hog")
    codebook = mmil.learn_codebook(features, "c.h5", clusters=1)
    parts = [
        mmil.encode(mmil.extract(part, f"f{i}.h5", features="hog"), f"e{i}.h5", codebook=codebook, levels=3)
        for i, part in enumerate(shards(mmil.propose, data, count=12))
    ]
    assert mmil.info(parts[5])["shard"] == "5/12"
    assert_same_arrays(mmil.merge(parts, "e.h5"), mmil.encode(features, "whole.h5", codebook=codebook))


@pytest.mark.parametrize("count", [2, 4])  # of three classes
def test_a_codebook_by_classes_and_its_encodings(chain, count):
    options = {"split": chain / "split.csv", "clusters": 2}
    merged = mmil.merge(shards(mmil.learn_codebook, chain / "features.h5", count=count, **options), "codebook.h5")
    assert_same_arrays(merged, chain / "codebook.h5")
    assert arrays("part.1.h5")["codes/classes"].tolist() == ["dots"]
    parts = shards(mmil.encode, chain / "features.h5", name="e", codebook=merged)
    assert_same_arrays(mmil.merge(parts, "encodings.h5"), chain / "encodings.h5")
    with pytest.raises(mmil.InputError, match=f"only shard 1/{count}"):
        mmil.encode(chain / "features.h5", "e.h5", codebook="part.1.h5")


def test_keywords_from_a_corpus(data, tiny_backbone):
    features = mmil.extract(data, "f.h5", features=tiny_backbone, size=56)
    assert_same_arrays(features, mmil.merge(shards(mmil.extract, data, features=tiny_backbone, size=56), "g.h5"))
    options = {"source": data, "index": "index.h5", "neighbours": 2, "word_vectors": write_vectors("words.txt")}
    merged = mmil.merge(shards(mmil.crawl_keywords, features, count=12, name="k", **options), "k.h5")
    assert_same_arrays(merged, mmil.crawl_keywords(features, "whole.h5", **options))


def test_predictions_through_the_command_line(chain):
    mmil.predict(chain / "data", "whole.csv", model=chain / "model.h5", boxes="whole-boxes.csv")
    for i in range(2):
        options = "--model", chain / "model.h5", "--boxes", f"b{i}.csv", "-o", f"p{i}.csv", "--shard", f"{i}/2"
        cli("predict", chain / "data", *options)
    assert 0 < len(read_csv("p0.csv")) < 24
    cli("merge", "p1.csv", "p0.csv", "-o", "p.csv")
    assert Path("p.csv").read_bytes() == Path("whole.csv").read_bytes()
    assert mmil.merge(["b0.csv", "b1.csv"], "b.csv").read_bytes() == Path("whole-boxes.csv").read_bytes()
    assert cli("merge", "p0.csv", "-o", "x.csv", status=2).stderr == "mmil: p0.csv: missing shard 1/2\n"
    Path("p0.csv").write_text("name,label\n")
    for wrong, cause in (("b0.csv", "another kind"), ("whole.csv", "is no shard"), ("p0.csv", "has changed")):
        with pytest.raises(mmil.InputError, match=cause):
            mmil.merge(["p1.csv", wrong], "x.csv")


def test_missing_repeated_and_foreign_shards_are_named(tmp_path):
    def third(data="data", **options):
        return mmil.extract(data, "odd.h5", **{"features": "lab", "shard": "2/3"} | options)

    def refused(paths, message):
        with pytest.raises(mmil.InputError, match=message):
            mmil.merge(paths, "out.h5")
        assert not Path("out.h5").exists()

    parts = shards(mmil.extract, class_folders(tmp_path / "data", 3), features="lab")
    refused(parts[1:2], "missing shards 0/3, 2/3$")
    refused([*parts, shutil.copy(parts[0], "copy.h5")], r"shard 0/3 is repeated \(part.0.h5, copy.h5\)$")
    refused([third(features="hog"), *parts[:2]], "^odd.h5 does not belong with part.0.h5: `mmil extract` differed")
    refused([*parts, third(shard="3/4")], "^odd.h5 .* one of 4 shards")
    refused([*parts, third(shard=None)], "^odd.h5: is no shard")
    refused([*parts[:2], mmil.propose("data", "r.h5", shard="2/3")], "^r.h5 .* another kind")
    refused([*parts[:2], third(class_folders(tmp_path / "namesakes", 3, seed=1))], "^odd.h5 .* other bags")
    assert len(arrays(mmil.merge([*parts[:2], third(shutil.copytree("data", "scratch"))], "ok.h5"))["bags/name"]) == 9
    picture("data/dots/new.png")
    refused([*parts[:2], third()], "^odd.h5 .* other bags")


def test_an_added_image_or_a_changed_caption_is_all_that_is_computed(data, caplog):
    options = {"word_vectors": write_vectors("words.txt")}
    shards(mmil.crawl_keywords, data, **options)
    lines = Path(data).read_text().splitlines()
    Path(data).write_text(
        "\n".join([lines[0], f"{picture('new.png')},dots,A leaf,x", *lines[1:]]).replace("hat,1", "berry,1")
    )
    with caplog.at_level(logging.INFO):
        parts = shards(mmil.crawl_keywords, data, **options)
    assert sum(int(message.split()[1]) for message in caplog.messages if "reused" in message) == 7
    assert_same_arrays(mmil.merge(parts, "k.h5"), mmil.crawl_keywords(data, "whole.h5", **options))
    assert {"leaf", "berry"} < {*arrays("k.h5")["instances/word"]}


def test_nothing_is_fitted_or_scored_on_a_shard(chain):
    part = mmil.extract(chain / "data", "part.h5", features="paper", shard="0/2")
    for call in (
        lambda: mmil.split(part, "s.csv"),
        lambda: mmil.learn_codebook(part, "c.h5"),
        lambda: mmil.train_classifier(part, "m.h5"),
        lambda: mmil.cross_validate(part),
        lambda: mmil.evaluate(part, model=chain / "model.h5"),
        lambda: mmil.report(part, "r.html"),
        lambda: mmil.encode(part, "e.h5", codebook=chain / "codebook.h5", shard="1/2"),
    ):
        with pytest.raises(mmil.InputError, match="is only shard 0/2; run `mmil merge` first"):
            call()


@pytest.mark.parametrize("option", ["3/3", "1", "-1/2", "0/0", "a/b", "0/10001"])
def test_a_wrong_shard_is_refused(chain, option):
    with pytest.raises(mmil.InputError, match="--shard must be I/N, with I from 0"):
        mmil.propose(chain / "data", "r.h5", shard=option)

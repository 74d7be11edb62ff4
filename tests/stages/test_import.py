from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import SHARED, arrays, assert_same_arrays, cli, needs_shared, read_csv, rows_by_bag, stamp, write_csv

import mmil

CORNERS = np.array([[0, 0], [512, 0], [512, 512]])


def slide(path, name="features", values=None, coords=CORNERS, on_coords=(), on_file=()):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.attrs.update(on_file)
        if name:
            file[name] = np.random.default_rng(list(path.encode())).normal(size=(3, 4)) if values is None else values
        file.create_dataset("coords", data=coords).attrs.update(on_coords)


def test_clam():
    for name in ("007", "TCGA-1.2"):
        slide(f"out/h5_files/{name}.h5")
    slide("out/patches/007.h5", None, on_coords={"patch_size": 100, "downsample": (4.0, 4.0)})
    table = write_csv("t.csv", ("case_id", "slide_id", "label"), ("p1", "007", "0"), ("p1", "TCGA-1.2.svs", "1"))
    cli("import", "out", "--labels", table, "-o", "f.h5")
    store = arrays("f.h5")
    assert (store["bags/name"].tolist(), store["bags/group"].tolist()) == (["007", "TCGA-1.2"], ["p1", "p1"])
    assert (store["classes"].tolist(), store["bags/labels"].tolist()) == (["0", "1"], [[1, -1], [-1, 1]])
    assert store["instances/boxes"][[1, 4]].tolist() == [
        [512, 0, 912, 400],
        [512, 0, 1024, 512],
    ]  # the second by its stride
    before = stamp(Path("f.h5"))
    assert stamp(mmil.import_("out", "f.h5", labels=table)) == before


def test_trident():
    slide("job/20x/features_uni/a.h5", values=np.ones((3, 4), np.float16), on_coords={"patch_size_level0": 256})
    slide("job/20x/slide_features_titan/a.h5", values=np.ones(9))
    store = arrays(mmil.import_("job", "f.h5"))
    assert (store["instances/features"].dtype, store["instances/boxes"][2].tolist()) == (
        np.float16,
        [512, 512, 768, 768],
    )
    slide("job/20x/features_conch/a.h5")
    with pytest.raises(mmil.InputError, match="several sets of features"):
        mmil.import_("job", "f.h5")


def test_stamp():
    for name in ("x/a", "x/b", "y/c"):
        slide(f"f/{name}.h5", "feats", coords=CORNERS / 4, on_file={"tile_size_um": 128, "extractor": "ctranspath"})
    slides = write_csv("s.csv", ("PATIENT", "FILENAME"), (1, "x/a.h5"), (1, "x/b.h5"), (2, "y/c.h5"))
    clinical = write_csv("c.csv", ("PATIENT", "isMSIH", "age"), (1, "MSIH", 50), (2, "", 60))
    store = arrays(mmil.import_("f", "f.h5", labels=clinical, slides=slides, columns="label=isMSIH"))
    assert (store["bags/labels"].tolist(), store["bags/group"].tolist()) == ([[1], [1], [0]], ["1", "1", "2"])
    assert store["instances/boxes"][1].tolist() == [128, 0, 256, 128]


@pytest.mark.parametrize(
    ("name", "on_file", "box"),
    [
        ("feats", {}, [256, 0, 512, 256]),
        ("feats", {"tile_size": 224, "unit": "px"}, [256, 0, 512, 256]),
        ("feats", {"tile_size": 224, "unit": "um"}, [224, 0, 448, 224]),
        ("features", {}, [224, 0, 448, 224]),
    ],
)
def test_old_stamp_coordinates_become_micrometres(name, on_file, box):
    slide("f/a.h5", name, coords=CORNERS // 512 * 224, on_file=on_file)
    assert arrays(mmil.import_("f", "f.h5"))["instances/boxes"][1].tolist() == box


def test_a_slide_without_coords_costs_the_others_nothing(caplog):
    slide("f/a.h5", values=np.ones((1, 3, 4)), coords=CORNERS[None])
    np.save("f/b.npy", np.ones((1, 4)))
    assert arrays(mmil.import_("f", "f.h5"))["instances/boxes"][2:].tolist() == [[512, 512, 1024, 1024], [0, 0, 0, 0]]
    assert "no coords for b" in caplog.text


def test_a_patients_slides_in_one_bag():
    for name in ("a", "b", "c", "old"):
        slide(f"f/{name}.h5")
    table = write_csv(
        "t.csv", ("slide", "Patient ID", "label"), ("a", 1, "x"), ("c", 1, "x"), ("b", 2, "y"), ("old", 2, "y")
    )
    slides = rows_by_bag(mmil.import_("f", "s.h5", labels=table))
    patients = rows_by_bag(mmil.import_("f", "p.h5", labels=table, by_patient=True, exclude="old.h5"))
    assert {name: rows.tolist() for name, rows in patients.items()} == {
        "1": slides["a"].tolist() + slides["c"].tolist(),
        "2": slides["b"].tolist(),
    }


class Code:
    def __reduce__(self):
        return Path("ran").touch, ()


def test_torch_files_give_tensors_and_run_no_code():
    import torch

    Path("f").mkdir()
    torch.save(torch.ones(2, 3, dtype=torch.bfloat16, requires_grad=True), "f/a.pt")
    torch.save({"features": torch.zeros(1, 1, 3)}, "f/b.pt")
    torch.save(Code(), "f/c.pt")
    bags = rows_by_bag(mmil.import_("f", "f.h5"))
    assert {name: rows.tolist() for name, rows in bags.items()} == {"a": [[1, 1, 1]] * 2, "b": [[0, 0, 0]]}
    assert (arrays("f.h5")["skipped/name"].tolist(), Path("ran").exists()) == (["c"], False)


def test_a_csv_for_each_slide():
    for name, header in (("train/0/a", "0,1,2\n"), ("test/0/b", "")):
        Path(f"f/{name}").parent.mkdir(parents=True)
        Path(f"f/{name}.csv").write_text(f"{header}0.5,1.5,2\n3,4,5\n")
    assert [rows.tolist() for rows in rows_by_bag(mmil.import_("f", "f.h5")).values()] == [
        [[0.5, 1.5, 2], [3, 4, 5]]
    ] * 2
    assert (arrays("f.h5")["classes"].tolist(), arrays("f.h5")["bags/split"].tolist()) == (["0"], ["test", "train"])
    with pytest.raises(mmil.InputError, match="one bag's features"):
        mmil.import_("f/train/0/a.csv", "g.h5")


def molecules(name, *headers):
    """A store of ten bags from a table with these columns. Only mass or f10 tells the classes apart."""
    rows = [
        (bag, bag % 2, *(5 * (bag % 2) * (header in ("mass", "f10")) + bag / (len(header) + i) for header in headers))
        for bag in range(10)
        for i in range(9, 12)
    ]
    return mmil.import_(write_csv(f"{name}.csv", ("bag", "label", *headers), *rows), f"{name}.h5")


@pytest.mark.parametrize("headers", [("mass", "charge", "pka"), ("f1", "f10", "f002")])
def test_features_go_by_their_names(headers):
    trained, turned = molecules("a", *headers), molecules("b", *headers[1:], headers[0])
    model = mmil.train_classifier(trained, "m.h5", classifier="svm")
    expected = read_csv(mmil.predict(trained, "p.csv", model=model))
    assert read_csv(mmil.predict(turned, "q.csv", model=model)) == expected
    table = np.loadtxt("a.csv", delimiter=",", skiprows=1)
    assert [result.labels for result in mmil.load(model).predict([table[:3, 2:], table[3:6, 2:]])] == [["0"], ["1"]]
    assert arrays(mmil.predict(turned, "p.h5", model=model))["bags/digest"][0] in arrays(model)["seen/digest"]
    codebook = mmil.learn_codebook(trained, "codebook.h5", clusters=1)
    assert_same_arrays(*(mmil.encode(each, f"e-{each.name}", codebook=codebook) for each in (trained, turned)))
    with pytest.raises(mmil.InputError, match="differed in columns"):
        mmil.predict(molecules("c", "mass", "charge", "size"), "p.csv", model=model)


def test_a_model_of_the_first_release_takes_a_table_s_own_order():
    store = molecules("a", "mass", "charge")
    model = mmil.load(mmil.train_classifier(store, "m.h5", classifier="svm"))
    del model.recipe["import"]["columns"]
    model.save("old.h5")
    assert read_csv(mmil.predict(store, "p.csv", model="old.h5")) == read_csv(
        mmil.predict(store, "q.csv", model="m.h5")
    )


def test_the_files_of_a_folder_may_order_their_columns_differently():
    Path("f").mkdir()
    write_csv("f/a.csv", ("mass", "charge", "pka"), (1, 2, 3))
    write_csv("f/b.csv", ("charge", "pka", "mass"), (2, 3, 1))
    assert [rows.tolist() for rows in rows_by_bag(mmil.import_("f", "f.h5")).values()] == [[[1, 2, 3]]] * 2
    write_csv("f/c.csv", ("charge", "size", "mass"), (2, 3, 1))
    with pytest.raises(mmil.InputError, match="c has charge, mass, size"):
        mmil.import_("f", "f.h5")


def test_faults_are_reported_by_name(caplog):
    for name, values in (
        ("good", None),
        ("unlabelled", None),
        ("empty", np.zeros(0)),
        ("nan", np.full((3, 4), np.nan)),
    ):
        slide(f"f/{name}.h5", values=values)
    Path("f/cut.h5").write_bytes(Path("f/good.h5").read_bytes()[:900])
    table = write_csv(
        "t.csv", ("slide_id", "label"), *((name, "a") for name in ("good", "empty", "nan", "cut", "lost"))
    )
    assert dict(list(mmil.dump(mmil.import_("f", "f.h5", labels=table), table="skipped"))[1:]) == {
        "cut": "not a whole HDF5 file",
        "lost": "in t.csv, but has no file",
        "empty": "the bag is empty",
        "nan": "NaN or infinite values in 3 instances",
    }
    assert "no label for unlabelled" in caplog.text
    slide("f/wide.h5", values=np.ones((3, 5)))
    with pytest.raises(mmil.InputError, match="dimension 4, but wide has 5"):
        mmil.import_("f", "f.h5")


def test_numpy_files_in_class_folders_keep_their_values():
    values = np.array([[1e9, 1e-9], [1, 2]], np.float32)
    for name in "ab":
        Path("f", name).mkdir(parents=True)
    np.save("f/a/1.5.npy", values)
    np.savez("f/b/2.npz", anything=2 * values)
    assert arrays(mmil.import_("f", "f.h5"))["classes"].tolist() == ["a", "b"]
    np.testing.assert_array_equal(rows_by_bag("f.h5")["a/1.5"], values)


ARFF = """@relation r\n@attribute id {007,b}\n@attribute bag relational\n@attribute f1 numeric\n@attribute f2 numeric
@end bag\n@attribute class {0,1}\n@data\n007,"1.5,2\\n3,4",1\nb,"5,6",0\n"""


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "1,007,1.5,2\n0,b,5,6\n1,007,3,4\n"),
        ("a.csv", ";Bag;f1;f2;Label\n0;007;1,5;2;1\n1;007;3;4;1\n2;b;5;6;0\n"),
        ("a.csv", "A title\n\tBag\tf1\tLabel\tf2\r\n0\t 007\t1.5\t1\t2\r\n1\t007\t3\t1\t4\r\n2\tb \t5\t0\t6"),
        ("a.csv", "bag,label,0,1\n007,1,1.5,2\n007,1,3,4\nbag,label,0,1\nb,0,5,6\n"),
        ("a.csv", '1,"007",1.5,2\n1,007,3,4\n0,b,5,6\n'),
        ("a.data", "007,x,1.5,2,1.\n007,y,3,4,1.\nb,z,5,6,0.\n"),
        ("a.arff", ARFF),
    ],
)
def test_classic_text_formats(name, text):
    Path(name).write_text(text)
    bags = rows_by_bag(mmil.import_(name, "f.h5"))
    assert {name: rows.tolist() for name, rows in bags.items()} == {"007": [[1.5, 2], [3, 4]], "b": [[5, 6]]}
    assert arrays("f.h5")["bags/labels"].tolist() == [[-1, 1], [1, -1]]


@pytest.mark.parametrize(("gap", "line"), [("", 5), ("\n", 6)])
def test_a_second_label_of_a_bag_is_named_by_its_line(gap, line):
    Path("a.csv").write_text(f"bag,label,f\na,1,0\na,1,2\n{gap}b,0,3\nb,1,4\n")
    with pytest.raises(mmil.InputError, match=f"a.csv, line {line}: b has two values of label"):
        mmil.import_("a.csv", "f.h5")


@needs_shared
def test_all_five_musk1_files_agree():
    def bags(path):
        store = arrays(mmil.import_(path, "f.h5"))
        assert store["classes"].tolist() == ["0", "1"]
        return list(zip(store["bags/labels"][:, 1].tolist(), rows_by_bag("f.h5").values(), strict=True))

    files = [path for path in SHARED.glob("mil_classic/*/*") if path.stem.startswith("musk1") or path.suffix == ".data"]
    found = {path.parent.name: bags(path) for path in files}
    assert len(found) == 5
    assert len({str(sorted((label, len(rows)) for label, rows in each)) for each in found.values()}) == 1
    del found["andrews"]  # its values are normalised
    assert len({str(sorted((label, sorted(rows.tolist())) for label, rows in each)) for each in found.values()}) == 1


@pytest.mark.parametrize(
    "options",
    [{}, {"classifier": "misvm"}, {"classifier": "misvm", "kernel": "gaussian"}, {"route": "codebook", "clusters": 1}],
    ids=str,
)
def test_every_learner_takes_features_of_any_scale(options, vector_bags):
    assert mmil.cross_validate(vector_bags, folds=3, **options)["accuracy"] > 0.8  # chance is 0.5


@pytest.mark.parametrize("classifier", ["network", "misvm"])
def test_instance_scores_point_at_the_witness(vector_bags, classifier):
    model = mmil.train_classifier(vector_bags, "m.h5", classifier=classifier, negative_label="0")
    mmil.predict(vector_bags, "p.csv", model=model, instances="i.csv")
    rows = read_csv("i.csv")
    best = [
        max((row for row in rows if row["name"] == str(bag)), key=lambda row: float(row["score:1"]))
        for bag in range(1, 60, 2)
    ]
    assert np.mean([row["instance"] == "0" for row in best]) > 0.9
    with pytest.raises(mmil.InputError, match="no boxes"):
        mmil.predict(vector_bags, "p.csv", model=model, boxes="b.csv")

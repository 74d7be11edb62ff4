"""Every kind of table, in every form that spreadsheets and pandas save, gives the clean file's result."""

import csv
import io
import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from helpers import picture

import mmil
from mmil.data.box_tables import read_boxes
from mmil.data.datasets import read_data
from mmil.data.tags import read_truth
from mmil.sources.selection import SplitTable, parts_of
from mmil.stores.reading import Store


def delimited(rows, **options):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n"} | options).writerows(rows)
    return file.getvalue().encode()


def workbook(rows, more=""):
    """The least of an .xlsx that Excel opens, with numbers as numbers."""
    schemas = "http://schemas.openxmlformats.org"
    related = f"{schemas}/officeDocument/2006/relationships"

    def cell(value):
        return f'<c t="inlineStr"><is><t>{value}</t></is></c>' if isinstance(value, str) else f"<c><v>{value}</v></c>"

    def relation(kind, target):
        one = f'<Relationship Id="r" Type="{related}/{kind}" Target="{target}"/>'
        return f'<Relationships xmlns="{schemas}/package/2006/relationships">{one}</Relationships>'

    sheet = "".join(f"<row>{''.join(map(cell, row))}</row>" for row in rows)
    main = f'xmlns="{schemas}/spreadsheetml/2006/main" xmlns:r="{related}"'
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr("_rels/.rels", relation("officeDocument", "xl/workbook.xml"))
        archive.writestr("xl/_rels/workbook.xml.rels", relation("worksheet", "worksheets/sheet1.xml"))
        archive.writestr(
            "xl/workbook.xml", f'<workbook {main}><sheets><sheet name="a" sheetId="1" r:id="r"/></sheets></workbook>'
        )
        archive.writestr(
            "xl/worksheets/sheet1.xml", f"<worksheet {main}><sheetData>{sheet}</sheetData>{more}</worksheet>"
        )
    return file.getvalue()


def changed(rows, kind, change):
    return [[change(cell) if isinstance(cell, kind) else cell for cell in row] for row in rows]


FORMS = {
    "bom.csv": lambda rows: b"\xef\xbb\xbf" + delimited(rows, lineterminator="\r\n"),
    "semicolons.csv": lambda rows: delimited(changed(rows, float, lambda x: str(x).replace(".", ",")), delimiter=";"),
    "tabs.tsv": lambda rows: delimited(rows, delimiter="\t"),
    "quoted.csv": lambda rows: delimited(rows, quoting=csv.QUOTE_ALL),
    "case.csv": lambda rows: delimited([[f" {name.title()}" for name in rows[0]], *rows[1:]]),
    "empty.csv": lambda rows: delimited([[], rows[0], [""] * len(rows[0]), *rows[1:], [], []]),
    "title.csv": lambda rows: delimited([["Table 1: labels, by image"], [], *rows]),
    "index.csv": lambda rows: delimited([[i - 1 if i else "", *row] for i, row in enumerate(rows)]),
    "windows.csv": lambda rows: delimited(changed(rows, str, lambda text: text.replace("/", "\\"))),
    "book.xlsx": lambda rows: workbook([["Survey"], *rows]),
}


def imported(table):
    catalog = Store(mmil.import_("bags", f"{table.name}.h5", labels=table)).catalog
    return catalog.bags, catalog.classes, catalog.labels.tolist()


KINDS = {
    "labels": (
        [["path", "label", "caption", "group"], ["x/a.png", "cat", "A cat, asleep; grey.", 1], ["x/b.png", 7, "", 2]],
        lambda table: (read_data(table).bags, read_data(table).classes),
    ),
    "split": (
        [["name", "split"], ["x/a.png", "train"], ["x/b.png", "test"]],
        lambda table: parts_of(read_data(Path("data")), Path(), SplitTable(table)).tolist(),
    ),
    "boxes": (
        [
            ["image", "x0", "y0", "x1", "y1", "score"],
            ["x/a.png", 1, 2.25, 30, 40.75, 0.5],
            ["x/a.png", 0, 0, 9, 9, 0.75],
        ],
        lambda table: read_boxes(table, read_data(Path("data")))["x/a.png"].tolist(),
    ),
    "tags": (
        [
            ["image", "tag", "x0", "y0", "x1", "y1"],
            ["x/a.png", "cat", 1, 2.5, 30, 40],
            ["x/b.png", "dog", "", "", "", ""],
        ],
        lambda table: read_truth(read_data(Path("data")), table, None),
    ),
    "slides": ([["slide_id", "case_id", "label"], ["x/a", "007", 0], ["y/b", "007", 1]], imported),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", KINDS)
def test_form(kind, form):
    for name, folder in (("a", "x"), ("b", "y")):
        picture(f"data/x/{name}.png")
        Path("bags", folder).mkdir(parents=True)
        np.save(f"bags/{folder}/{name}.npy", np.ones((1, 2)))
    rows, read = KINDS[kind]
    Path("clean.csv").write_bytes(delimited(rows))
    Path(form).write_bytes(FORMS[form](rows))
    assert read(Path(form)) == read(Path("clean.csv"))


@pytest.mark.parametrize(
    ("cells", "classes"),
    [
        (["cat;dog", "cat"], ["cat", "dog"]),
        (["cat, dog", "cat"], ["cat", "dog"]),
        (["cat|dog", "[]"], ["cat", "dog"]),
        (["['cat', 'dog']", "NA"], ["cat", "dog"]),
        (["tench, Tinca tinca", "goldfish"], ["goldfish", "tench, Tinca tinca"]),
        (["0.0", "1.0", ""], ["0", "1"]),
    ],
)
def test_ways_to_write_labels(cells, classes):
    Path("t.csv").write_bytes(delimited([["path", "label"], *enumerate(cells)]))
    assert read_data(Path("t.csv")).classes == classes


def test_a_comma_is_decimal_where_the_table_shows_it():
    Path("t.csv").write_text("1;a;1,234;0,5\n")
    assert list(mmil.dump(mmil.import_("t.csv", "f.h5")))[1][-2:] == (np.float32(1.234), 0.5)
    Path("t.csv").write_text("1;a;1.234;0,5\n")
    with pytest.raises(mmil.InputError, match="two readings"):
        mmil.import_("t.csv", "f.h5")


def test_a_merged_label_counts_for_each_of_its_rows():
    rows = [["path", "label"], ["a", "cat"], ["b", ""], ["c", "dog"]]
    Path("t.xlsx").write_bytes(workbook(rows, '<mergeCells><mergeCell ref="B2:B3"/></mergeCells>'))
    assert read_data(Path("t.xlsx")).labels[:, 0].tolist() == [1, 1, -1]


def test_labels_that_differ_only_in_case_are_ambiguous():
    Path("t.csv").write_text("path,label\na,cat\nb,Cat\n")
    with pytest.raises(mmil.InputError, match="line 3: the labels cat and Cat"):
        read_data(Path("t.csv"))


def test_naming_the_columns():
    Path("t.csv").write_text("Photo,label,Species\na.png,no,fox\n")
    catalog = read_data(Path("t.csv"), {"columns": "path=Photo,label=species"})
    assert (catalog.names, catalog.classes) == (["a.png"], ["fox"])
    with pytest.raises(mmil.InputError, match="has no column Site, only photo, label, species"):
        mmil.propose("t.csv", "r.h5", columns="path=Photo,group=Site")


def test_coco_as_exporters_write_it():
    picture("val2017/a.png")
    Path("annotations").mkdir()
    content = {
        "images": [{"id": 9, "file_name": "a.png"}, {"id": 2, "file_name": "none.png"}],
        "categories": [{"id": 0, "name": "my-project"}, {"id": 3, "name": "cat"}, {"id": 90, "name": "people"}],
        "annotations": [
            {"image_id": 9, "category_id": 3, "bbox": [1.2, "2", 10, 20.4]},
            {"image_id": 9, "category_id": 90, "bbox": [0, 0, 5, 5], "iscrowd": 1},
        ],
    }
    path = Path("annotations/instances_val2017.json")
    path.write_text(json.dumps(content))
    catalog = read_data(path)
    assert (Path(catalog.root).name, catalog.classes, catalog.labels.tolist()) == (
        "val2017",
        ["cat", "people"],
        [[1, 1], [-1, -1]],
    )
    assert [thing[:3] for thing in catalog.bags[0].images[0].objects] == [
        ("cat", (1, 2, 11, 22), False),
        ("people", (0, 0, 5, 5), True),
    ]
    content["annotations"][0]["image_id"] = 4
    path.write_text(json.dumps(content))
    with pytest.raises(mmil.InputError, match="lacks the key or id '4'"):
        read_data(path)

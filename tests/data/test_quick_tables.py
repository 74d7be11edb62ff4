"""The quick ways to write and read plain tables give what the careful ones do."""

from pathlib import Path

import numpy as np
import pytest

from mmil.data.split_tables import read_split
from mmil.data.tables import table_bytes
from mmil.errors import InputError


@pytest.mark.parametrize(
    ("cell", "written"),
    [
        ("plain", "plain"),
        ("", ""),
        (None, ""),
        ("a,b", '"a,b"'),
        ('say "a"', '"say ""a"""'),
        ("a\nb", '"a\nb"'),
        ("=1+1", "'=1+1"),
        ("-3", "-3"),
        ("50%s", "50%s"),
        (np.float32(0.1), "0.1"),
        (-1e-20, "-1e-20"),
    ],
)
def test_a_cell_is_written_as_csv_and_never_as_a_formula(cell, written):
    assert table_bytes([("a", 1), ("b", cell)]) == f"a,1\nb,{written}\n".encode()


def test_a_split_as_mmil_writes_it():
    (path := Path("split.csv")).write_text("name,split\na/1.jpg,train\n7,test\n")
    assert read_split(path) == {"a/1.jpg": "train", "7": "test"}
    path.write_text("name,split\na,train\nb,test\na,test\n")
    with pytest.raises(InputError, match="a has two values of split"):
        read_split(path)

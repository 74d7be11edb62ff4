"""The options of every stage that reads DATA."""

from typing import TypedDict

from mmil.options import Columns


class DataOptions(TypedDict, total=False):
    columns: Columns

"""Results as text on standard output."""

import json
import sys
from collections.abc import Callable, Iterator
from typing import Any

from mmil.cli.figures import cross_validation_text, evaluation_text
from mmil.cli.info import info_text
from mmil.data.tables import write_table


def show(stage: str, result: Any, as_json: bool) -> None:
    if as_json:
        print(json.dumps(result, indent=2, ensure_ascii=False, allow_nan=False))
    elif stage in AS_TEXT:
        print("\n".join(AS_TEXT[stage](result)))
    elif isinstance(result, dict):
        print(json.dumps(result))
    elif stage == "dump":
        write_table(sys.stdout, result)


AS_TEXT: dict[str, Callable[[Any], Iterator[str]]] = {
    "demo": evaluation_text,
    "run": evaluation_text,
    "evaluate": evaluation_text,
    "cross_validate": cross_validation_text,
    "info": info_text,
}

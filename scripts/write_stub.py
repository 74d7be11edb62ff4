"""Write mmil/__init__.pyi, which shows editors and type checkers each public name as users may call it.

Run it after changing a command's options: python scripts/write_stub.py
A stage's own signature would not do: it hides the options that it passes on, and says Path where text is taken too.
"""

import inspect
import re
import subprocess
import sys
from pathlib import Path
from typing import get_args

from mmil.commands import COMMANDS, PUBLIC_MODULES, public

STUB = Path(__file__).resolve().parents[1] / "mmil/__init__.pyi"
HEAD = """# Written by scripts/write_stub.py, from the stages' signatures.
from collections.abc import Iterable, Iterator, Sequence
from os import PathLike
from pathlib import Path
from typing import Any, Literal
{imports}
__version__: str
type _Path = str | PathLike[str]
"""


def spelt(annotation):
    text = re.sub(r"\b(pathlib|typing|collections\.abc)\.", "", inspect.formatannotation(annotation))
    return re.sub(r"^Optional\[(.*)\]$", r"\1 | None", text)


def function(name):
    stage, parameters = public(name), []
    for each in (signature := inspect.signature(stage)).parameters.values():
        if each.kind is each.KEYWORD_ONLY and "*" not in parameters:
            parameters.append("*")
        kind = re.sub(r"list\[(\w+)\]", r"\1 | Iterable[\1]", spelt(get_args(each.annotation)[0]))
        kind = re.sub(r"\bPath\b", "_Path", kind)
        if each.name in ("features", "source"):  # a name or a path
            kind = re.sub(r"\bstr\b", "_Path", kind)
        default = (
            "" if each.default is each.empty else " = ..." if "Path(" in repr(each.default) else f" = {each.default!r}"
        )
        parameters.append(f"{each.name}: {kind}{default}")
    summary = inspect.getdoc(stage).splitlines()[0]
    return f'def {name}({", ".join(parameters)}) -> {spelt(signature.return_annotation)}:\n    """{summary}"""\n'


def stub():
    others = [
        f"from {module} import {name} as {name}\n" for name, module in PUBLIC_MODULES.items() if name not in COMMANDS
    ]
    text = HEAD.format(imports="".join(others)) + "".join(map(function, COMMANDS))
    for action in (["check", "--fix-only"], ["format"]):
        command = [sys.executable, "-m", "ruff", *action, "--quiet", "--stdin-filename", STUB]
        text = subprocess.run(
            command, input=text, capture_output=True, text=True, check=True, cwd=STUB.parents[1]
        ).stdout
    return text


if __name__ == "__main__":
    STUB.write_text(stub())

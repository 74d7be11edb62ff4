"""The benchmarks and training scripts take too long to run here, so their imports and calls are checked."""

import ast
import inspect
from pathlib import Path
from pkgutil import resolve_name

import pytest

SCRIPTS = Path(__file__).parents[2] / "scripts"


@pytest.mark.parametrize("script", sorted(SCRIPTS.rglob("*.py")), ids=lambda path: path.name)
def test_every_name_exists_and_every_call_fits_its_signature(script):
    nodes, names = [*ast.walk(ast.parse(script.read_text()))], {"mmil": resolve_name("mmil")}
    for node in nodes:
        if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "mmil":
            names |= {each.asname or each.name: resolve_name(f"{node.module}.{each.name}") for each in node.names}

    def meaning(node):
        if isinstance(node, ast.Attribute) and inspect.ismodule(module := meaning(node.value)):
            return getattr(module, node.attr)
        return names.get(node.id) if isinstance(node, ast.Name) else None

    for node in nodes:
        meaning(node)
        if isinstance(node, ast.Call) and inspect.isfunction(function := meaning(node.func)):
            keywords = {each.arg: None for each in node.keywords if each.arg}
            unpacked = len(keywords) < len(node.keywords) or any(isinstance(each, ast.Starred) for each in node.args)
            signature = inspect.signature(function)
            (signature.bind_partial if unpacked else signature.bind)(*node.args, **keywords)

"""What `import mmil` loads, and what editors see of it."""

import runpy
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def loaded_by(code):
    command = [sys.executable, "-c", f"import sys, mmil; {code}; print(*sys.modules)"]
    return set(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split())


def test_importing_it_loads_no_library_and_a_name_loads_only_its_own_stage():
    assert {name for name in loaded_by("dir(mmil)") if name.startswith(("mmil", "numpy"))} == {"mmil", "mmil.commands"}
    assert {name for name in loaded_by("mmil.split") if name.startswith("mmil.stages.")} == {"mmil.stages.split"}
    assert not {name for name in loaded_by("mmil.load") if name.startswith(("mmil.stages", "torch", "typer"))}


def test_the_stub_is_up_to_date():
    script = runpy.run_path(ROOT / "scripts/write_stub.py")
    if script["stub"]() != script["STUB"].read_text():
        pytest.fail("a command's signature has changed; run: python scripts/write_stub.py")


def test_mypy_sees_the_types(tmp_path):
    program = tmp_path / "program.py"
    program.write_text(
        """import mmil
reveal_type(mmil.extract("photos", "features.h5", features="paper"))
reveal_type(mmil.run("photos", out="results", pooling="log", split="split.csv", qos="long"))
reveal_type(mmil.load("model.h5").predict(["a.jpg"])[0].scores)
mmil.evaluate("features.h5", model="model.h5")
mmil.run("photos", "results", epochs="3")
mmil.extarct
"""
    )
    command = [sys.executable, "-m", "mypy", "--no-error-summary", program]
    lines = (
        subprocess.run(command, capture_output=True, text=True, cwd=ROOT).stdout.replace("builtins.", "").splitlines()
    )
    expected = ['"pathlib.Path"', '"dict[str, Any]"', '"dict[str, float]"', 'Argument "epochs"', 'attribute "extarct"']
    assert len(lines) == len(expected), lines
    assert all(part in line for part, line in zip(expected, lines, strict=True)), lines
    assert (ROOT / "mmil/py.typed").exists()

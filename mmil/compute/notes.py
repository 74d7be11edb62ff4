"""Small JSON files that appear whole, and that any number of jobs may read and write at once."""

import json
import uuid
from pathlib import Path
from typing import Any


def read_note(path: Path) -> Any:
    """None if it is absent, or was cut short by a power cut."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError, NotADirectoryError, ValueError:
        return None


def write_note(path: Path, value: Any) -> None:
    """Replace a small JSON file in one step."""
    temporary = path.with_name(f"{uuid.uuid4().hex}.tmp")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        temporary.write_text(json.dumps(value))
        temporary.replace(path)
    except OSError as error:
        temporary.unlink(missing_ok=True)
        raise OSError(f"{path.parent}: cannot be written: {error.strerror}") from error

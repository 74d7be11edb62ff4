"""Replies and pages' texts on disk, a small JSON file each, so that any number of jobs can share the folder."""

import json
import os
from pathlib import Path
from typing import Any

from mmil.compute.digests import digest_of
from mmil.compute.notes import read_note, write_note
from mmil.errors import InputError


class JsonCache:
    """Values by key, where both are anything that JSON can hold."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def _path(self, key: object) -> Path:
        name = digest_of(json.dumps(key).encode())
        return self._folder / name[:2] / f"{name}.json"

    def require_writable(self) -> None:
        """To be called before paying for what could then not be kept."""
        try:
            self._folder.mkdir(parents=True, exist_ok=True)
            if os.access(self._folder, os.W_OK):
                return
        except OSError:
            pass
        raise InputError(f"{self._folder}: cannot be written; name a folder for the replies with --cache")

    def get(self, key: object) -> Any:
        return read_note(self._path(key))

    def put(self, key: object, value: Any) -> None:
        write_note(self._path(key), value)

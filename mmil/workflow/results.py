"""The output folder of `run`, and its hidden record of the files that `run` wrote there.

The record tells a run's own files from the user's, and tells readers of DATA that the folder is not a class.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmil.compute.digests import digest_of
from mmil.compute.notes import read_note, write_note
from mmil.data.folders import RUN_RECORD
from mmil.errors import InputError, some
from mmil.messages import description_log, log, quietly
from mmil.reports import REPORT_START
from mmil.stores.freshness import stamp
from mmil.stores.kinds import KINDS
from mmil.stores.outputs import refuse_overwriting
from mmil.workflow.steps import Step


@dataclass(frozen=True)
class ResultsFolder:
    """Each store in it is named after its kind."""

    path: Path

    @property
    def split(self) -> Path:
        return self.path / "split.csv"

    @property
    def sample(self) -> Path:
        return self.path / "sample.csv"

    @property
    def report(self) -> Path:
        return self.path / "report.html"

    def store(self, kind: str) -> Path:
        return self.path / f"{kind}.h5"

    @contextmanager
    def marked(self) -> Iterator[None]:
        """Have the folder count as results while DATA is read, and then leave it as it was."""
        record = self.path / RUN_RECORD
        if new := self.path.is_dir() and not record.exists():
            write_note(record, {})
        try:
            yield
        finally:
            if new and not self._record():
                record.unlink(missing_ok=True)

    def is_own(self, file: Path) -> bool:
        """Whether a run wrote this file, and nobody has changed it since."""
        return file.is_file() and self._record().get(file.name) == _fingerprint(file)

    def refuse_foreign_files(self, steps: list[Step]) -> None:
        """Refuse now what a step would refuse to overwrite later."""
        inputs = _users_inputs(steps)
        for file in _outputs(steps):
            if file not in (self.split, self.sample):
                refuse_overwriting(file, REPORT_START.encode() if file == self.report else file.stem, inputs)
            elif file.exists() and not self.is_own(file):
                raise InputError(f"{file}: a new {file.stem} would overwrite it; move it, or choose another output")

    def begin(self) -> None:
        write_note(self.path / RUN_RECORD, self._record())

    def perform(self, step: Step) -> Any:
        """Run a step, and record what it writes here. DATA has been described by then."""
        before = {file: stamp(file) for file in step.outputs if file.parent == self.path}
        try:
            with quietly(description_log):
                return step()
        finally:
            if written := [file for file in before if stamp(file) not in (before[file], None)]:
                write_note(self.path / RUN_RECORD, self._record() | {file.name: _fingerprint(file) for file in written})

    def remove_stale_files(self, steps: list[Step]) -> None:
        """Remove what an earlier run wrote, and these steps neither write nor read."""
        kept = {path.resolve() for path in (*_outputs(steps), *_users_inputs(steps))}
        others = [
            file
            for file in (self.split, self.sample, *map(self.store, KINDS))
            if file.exists() and file.resolve() not in kept
        ]
        stale = [file for file in others if self.is_own(file) and not file.is_symlink()]
        for file in stale:
            file.unlink()
        if stale:
            log.info(f"{self.path}: removed {some([file.name for file in stale], 9)}, left by a run with other options")
        if foreign := [file.name for file in others if file not in stale]:
            log.info(f"{self.path}: also holds {some(foreign, 9)}, which this run neither wrote nor used")

    def _record(self) -> dict[str, Any]:
        found = read_note(self.path / RUN_RECORD)
        return found if isinstance(found, dict) else {}


def _fingerprint(file: Path) -> object:
    """A table is read, so that it is still known in a copy of the folder. A store is too large for that."""
    return digest_of(file.read_bytes()) if file.suffix == ".csv" else stamp(file)


def _outputs(steps: list[Step]) -> list[Path]:
    return [file for step in steps for file in step.outputs]


def _users_inputs(steps: list[Step]) -> list[Path]:
    """The files that steps read and no step before them writes."""
    return [path for i, step in enumerate(steps) for path in step.paths_read if path not in _outputs(steps[:i])]

"""The state of a long fit, saved now and then so that a rerun goes on from it."""

import time
from collections.abc import Callable

from mmil.compute.groups import Arrays, below

SOONEST, LATEST = 2.0, 45.0  # seconds between saves
_WORK_PER_SAVE = 100  # so that saving takes a hundredth of the time


class Checkpoint:
    """`saved` is what an earlier run left, and `write`, if there is one, saves."""

    def __init__(self, saved: Arrays, write: Callable[[Arrays], None] | None) -> None:
        self._saved = {part: below(saved, part) for part in {path.partition("/")[0] for path in saved}}
        self._states: dict[str, Callable[[], Arrays]] = {part: arrays.copy for part, arrays in self._saved.items()}
        self._write, self._due = write, time.monotonic() + SOONEST

    def saved(self, part: str) -> Arrays:
        """Empty if the earlier run did not get to that part of the work."""
        return self._saved.get(part, {})

    def offer(self, part: str, state: Callable[[], Arrays]) -> None:
        """`state` gives what `part` needs to go on. It is called only when a save is due, now or at a later offer."""
        self._states[part] = state
        if self._write and (start := time.monotonic()) >= self._due:
            self._write(
                {f"{part}/{name}": values for part, state in self._states.items() for name, values in state().items()}
            )
            now = time.monotonic()
            self._due = now + min(LATEST, max(SOONEST, _WORK_PER_SAVE * (now - start)))

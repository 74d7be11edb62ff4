"""Outputs that appear whole or not at all, and never replace an input or a file of another kind."""

import fcntl
import filecmp
import os
import shutil
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from mmil.compute.checkpoints import Checkpoint
from mmil.compute.signals import uninterrupted
from mmil.data.catalog import Catalog
from mmil.errors import InputError
from mmil.messages import log, size
from mmil.stores.contents import Arrays, Header
from mmil.stores.freshness import reusable_store
from mmil.stores.reading import DamagedStoreError, Store, is_hdf5
from mmil.stores.seal import marked_kinds
from mmil.stores.writing import Writer

_ABANDONED_SECONDS = 24 * 3600


class Output:
    """An output path that this run has locked, with a hidden folder beside it for temporary files and parts."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._target = path.resolve()
        self.folder = self._target.with_name(f".{self._target.name}.parts")
        self._temporaries: list[Path] = []
        self._writers: list[Writer] = []
        self.parts: list[Path] = []  # finished work, oldest first: what earlier runs left, and this one's

    def temporary(self) -> Path:
        """A unique path, which is deleted when the claim ends unless it was published."""
        self.folder.mkdir(exist_ok=True)  # where there are no locks, another run may have removed it as it left
        self._temporaries.append(self.folder / f"{time.time_ns()}-{uuid.uuid4().hex}.tmp")
        return self._temporaries[-1]

    def writer(self, kind: str) -> Writer:
        """A new temporary store."""
        self._writers.append(Writer(self.temporary(), kind))
        return self._writers[-1]

    def find_parts(self) -> None:
        """List the parts that earlier runs left."""
        self.parts = sorted(self.folder.glob("*.h5"))

    def keep_part(self, writer: Writer, header: Header, catalog: Catalog) -> None:
        """Finish a temporary store and keep it, for a rerun to resume from."""
        with uninterrupted():
            writer.finish(header, catalog)
            self.parts.append(writer.path.rename(part_of(writer)))

    def reopened(self, part: Path, kind: str, bags: int) -> Writer:
        """A writer that goes on from a part's first `bags`."""
        self._writers.append(Writer(part, kind, bags))
        return self._writers[-1]

    @uninterrupted()
    def keep_growing(self, writer: Writer, header: Header, catalog: Catalog) -> None:
        """Keep what a writer holds so far as a part, and leave it open."""
        writer.save(header, catalog)
        if writer.path not in self.parts:
            writer.path = writer.path.rename(part_of(writer))
            self.parts.append(writer.path)

    def discard_part(self, part: Path) -> None:
        self.parts.remove(part)
        part.unlink(missing_ok=True)

    def discard_parts(self, keep: int = 0) -> None:
        """Delete all parts but the newest `keep`."""
        while len(self.parts) > keep:
            self.discard_part(self.parts[0])

    def checkpoint(self, header: Header, catalog: Catalog) -> Checkpoint:
        """The saved state of the fit that `header` describes, if an earlier run left one, and a way to save more."""

        def write(state: Arrays) -> None:
            learnt = {f"state/{name}": values for name, values in state.items()}
            self.keep_part(self.writer("checkpoint"), Header("checkpoint", header.recipe, learnt), catalog)
            self.discard_parts(keep=1)

        for part in reversed(self.parts):
            with reusable_store(part, Header("checkpoint", header.recipe)) as store:
                if store and store.catalog.shard == catalog.shard:
                    saved = store.header.group("state")
                    log.info(f"{self.path}: resuming from a checkpoint")
                    return Checkpoint(saved, write)
        return Checkpoint({}, write)

    def publish(self, temporary: Path) -> None:
        """Replace the output with a finished temporary file, atomically."""
        if self._target.exists():  # so that a power cut cannot cost both the old file and the new
            with temporary.open("rb") as file:
                os.fsync(file.fileno())
        temporary.replace(self._target)
        self.discard_parts()

    def up_to_date(self, header: Header, catalog: Catalog | None = None) -> bool:
        """Whether the output is an undamaged store with this recipe, and with this catalog if one is given."""
        with reusable_store(self.path, header) as store:
            same = store is not None and not store.provisional() and (not catalog or store.catalog.same_as(catalog))
        return same and self._keep_existing()

    def up_to_date_if_it_starts(self, line: bytes) -> bool:
        """The same for a text file whose first line holds the key of its inputs."""
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            return file.read(len(line)) == line and self._keep_existing()
        return False

    def _keep_existing(self) -> bool:
        log.info(f"{self.path}: up to date")
        self.discard_parts()
        return True

    def write_store(self, header: Header, catalog: Catalog) -> None:
        """Publish a store that has no rows for its bags."""
        writer = self.writer(header.kind)
        writer.finish(header, catalog)
        self.publish(writer.path)

    def write_bytes(self, content: bytes) -> None:
        """Publish a file with this content."""
        (temporary := self.temporary()).write_bytes(content)
        self.publish(temporary)

    def require_space(self, needed: float) -> None:
        """Stop early if the disk has fewer than `needed` bytes free."""
        if (free := shutil.disk_usage(self.folder.parent).free) < needed:
            raise OSError(f"{self.path}: needs about {size(needed)}, but the disk has {size(free)} free")

    def discard_temporaries(self) -> None:
        for writer in self._writers:
            writer.abandon()
        for path in self._temporaries:
            _remove(path)


def _remove(temporary: Path) -> None:
    if temporary.is_dir():
        shutil.rmtree(temporary)
    else:
        temporary.unlink(missing_ok=True)


def part_of(writer: Writer) -> Path:
    """The name that a writer's file gets as a part."""
    return writer.path.with_suffix(".h5")


@contextmanager
def claim(path: Path, kind: str | bytes, inputs: Iterable[Path | None]) -> Iterator[Output]:
    """Claim `path` for a store of `kind`, or, if that is bytes, for a file that starts with them."""
    refuse_overwriting(path, kind, inputs)
    with locked_output(path) as output:
        yield output


@contextmanager
def locked_output(path: Path) -> Iterator[Output]:
    """As `claim`, for a caller that has checked for itself what is at `path`."""
    output = Output(path)
    try:
        with _locked(output):
            try:
                yield output
            finally:
                output.discard_temporaries()
    except OSError as error:
        if error.errno and (error.filename is None or output.folder.name in str(error.filename)):
            raise OSError(f"{path}: cannot be written: {os.strerror(error.errno)}") from error
        raise


@contextmanager
def _locked(output: Output) -> Iterator[None]:
    lock = output.folder / "lock"
    while True:
        output.folder.mkdir(parents=True, exist_ok=True)
        with suppress(FileNotFoundError):  # the run before removed the folder as it left
            file = lock.open("a")
            alone = _lock(file, output.path)
            if lock.exists() and os.path.samestat(os.fstat(file.fileno()), lock.stat()):
                break
            file.close()
    with file:
        for leftover in output.folder.glob("*.tmp"):
            with suppress(FileNotFoundError):  # with no lock, only its age says that its run is dead
                if alone or time.time() - leftover.stat().st_mtime > _ABANDONED_SECONDS:
                    _remove(leftover)
        output.find_parts()
        try:
            yield
        finally:
            with suppress(OSError):  # the folder stays while it holds parts to resume from
                lock.unlink(missing_ok=True)
                output.folder.rmdir()


def _lock(file: IO[str], path: Path) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        log.warning(f"{path}: waiting for another run that is writing it")
        fcntl.flock(file, fcntl.LOCK_EX)
    except OSError:  # a file system without locks: unique names still keep runs apart
        return False
    return True


def require_folders_above(path: Path) -> None:
    if blocker := next((parent for parent in path.parents if parent.is_file()), None):
        raise InputError(f"{path}: {blocker} is a file, not a folder; choose another output")


def refuse_overwriting(path: Path, kind: str | bytes, inputs: Iterable[Path | None]) -> None:
    """Refuse a `path` that `claim` may not write: an input, or a file that is not of `kind`. Nothing is written."""
    require_folders_above(path)
    if not path.exists():
        return
    if any(source and source.exists() and path.samefile(source) for source in inputs):
        raise InputError(f"{path}: is an input of this command; choose another output")
    if not path.is_file():
        raise InputError(f"{path}: is not a plain file; choose another output")
    if path.stat().st_size == 0:
        return
    if is_hdf5(path):
        try:
            with Store(path, shard_ok=True) as store:
                found, same = f"a store of {store.kind}", store.kind == kind
        except InputError as error:
            if isinstance(error, DamagedStoreError) and kind in marked_kinds(path):  # mmil's own, to be made again
                return
            raise InputError(f"{error}; delete it or choose another output") from error
    else:
        with path.open("rb") as file:
            start = file.read(len(kind) + 1).replace(b',"', b",")  # a class with a comma has its column quoted
        found, same = "a file of another kind", isinstance(kind, bytes) and start.startswith(kind)
    if not same:
        raise InputError(f"{path}: would overwrite {found}; delete it or choose another output")


@contextmanager
def claim_text(path: Path, start: bytes, inputs: Iterable[Path | None]) -> Iterator[tuple[Output, IO[bytes]]]:
    """Claim `path` for a table whose kind is told by its `start`. An equal file is left untouched."""
    with claim(path, start, inputs) as output:
        temporary = output.temporary()
        with temporary.open("wb") as file:
            yield output, file
        if not (path.exists() and filecmp.cmp(temporary, path, shallow=False)):
            output.publish(temporary)
        output.discard_parts()

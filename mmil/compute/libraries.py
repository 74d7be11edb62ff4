"""Hold the numerical libraries to one thread while mmil computes, and leave the host process as it was.

mmil runs its own threads, and a library that started more would make results depend on their number. OpenMP's and
MKL's limits belong to each thread. OpenBLAS's and OpenCV's limits and the GIL's switch interval belong to the
process, so the first caller sets them and the last one restores them.
"""

import ctypes
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache, partial
from typing import Any

_SWITCH_SECONDS = 2e-4  # by default a thread back from a short kernel waits 5 ms for the GIL


class _Changes:
    """Settings that have been changed, and how many callers still need them so."""

    def __init__(self) -> None:
        self.callers = 0
        self.undo: dict[str, Callable[[], object]] = {}

    def leave(self) -> None:
        self.callers -= 1
        while self.undo and not self.callers:
            self.undo.popitem()[1]()


_lock = threading.RLock()  # a generator that is collected may leave the context in the middle of another's entry
_process, _threads = _Changes(), threading.local()


@contextmanager
def single_threaded_libraries() -> Iterator[None]:
    """Run BLAS, OpenMP, OpenCV and torch on the calling thread alone. Also a decorator.

    It may be nested, and entered by many threads at once, and takes microseconds. It covers the libraries that are
    loaded when it is entered, so enter it (again) after a lazy `import torch`.
    """
    mine, thread = vars(_threads).setdefault("changes", _Changes()), threading.get_ident()
    with _lock:
        _process.callers += 1
        mine.callers += 1
    try:
        _limit(mine)
        yield
    finally:
        with _lock:
            if threading.get_ident() == thread:  # only its own thread can restore a thread's limits
                mine.leave()
            else:
                mine.callers -= 1
            _process.leave()


def limit_worker_thread() -> None:
    """Limit a thread of mmil's own for the rest of its life. Its owner must be in `single_threaded_libraries`."""
    _threads.changes = _Changes()
    _threads.changes.callers = 1
    _limit(_threads.changes)


def _limit(mine: _Changes) -> None:
    with _lock:
        if "gil" not in _process.undo:
            # Python rounds the interval down to microseconds.
            _process.undo["gil"] = partial(sys.setswitchinterval, sys.getswitchinterval() + 1e-9)
            sys.setswitchinterval(_SWITCH_SECONDS)
        cv2: Any = sys.modules.get("cv2")
        if "cv2" not in _process.undo and hasattr(cv2, "setNumThreads"):
            _process.undo["cv2"] = partial(cv2.setNumThreads, cv2.getNumThreads())
            cv2.setNumThreads(1)
        if "torch" not in mine.undo and hasattr(torch := sys.modules.get("torch"), "get_num_threads"):
            _limit_torch(torch, mine)
        for library in _thread_pools(len(sys.modules)):
            if (threads := library.get_num_threads()) != 1:
                per_thread = {"openmp", "mkl"} & {library.internal_api, getattr(library, "threading_layer", "")}
                changes = mine if per_thread else _process
                changes.undo.setdefault(library.filepath, partial(_set_threads, library, threads))
                _set_threads(library, 1)


def _set_threads(library: Any, threads: int) -> None:
    library.set_num_threads(threads)
    if hasattr(library, "clear_controlling_thread"):  # or threadpoolctl 3.8 ignores every other thread from now on
        library.clear_controlling_thread()


def _limit_torch(torch: Any, mine: _Changes) -> None:
    """`torch.set_num_threads` would also set the default of every thread that the host starts meanwhile."""
    torch.get_num_threads()  # torch sets a thread's OpenMP limit on first use, which must come before ours
    limit_mkl = _built_in_mkl_limit(torch._C.__file__)
    mine.undo["torch"] = partial(limit_mkl, limit_mkl(1))


@cache
def _built_in_mkl_limit(path: str) -> Callable[[int], int]:
    """Sets this thread's limit and returns the old one. On x86, torch holds an MKL that threadpoolctl misses."""
    return getattr(ctypes.CDLL(path), "MKL_Set_Num_Threads_Local", int)


@lru_cache(maxsize=1)
def _thread_pools(_modules: int) -> list[Any]:
    """The search takes milliseconds, so it is repeated only after an import, which may have loaded a library."""
    from threadpoolctl import ThreadpoolController

    return list(ThreadpoolController().lib_controllers)

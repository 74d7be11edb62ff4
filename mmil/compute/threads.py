"""Parallel work on threads.

The heavy loops release the GIL, so threads share one copy of the data and leave no process behind. Each
piece of work runs its libraries on one thread, which also makes results independent of the number of jobs.
"""

import ctypes
import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from pathlib import Path

from mmil.compute.libraries import limit_worker_thread, single_threaded_libraries

# mmil runs its own threads. Set before the libraries load, this spares starting theirs.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_BRIEF = 4e-4  # seconds: shorter work is mostly Python's, and threads only slow it down
_this_thread = threading.local()


def available_cores() -> int:
    """The cores that the affinity mask, Slurm and a container's quota leave to this process."""
    limits = [os.process_cpu_count() or 1]
    for variable in ("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE"):  # the first is set only if it was asked for
        with suppress(KeyError, ValueError):
            limits.append(int(os.environ[variable]))
    with suppress(OSError, ValueError):
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        limits.append(math.ceil(int(quota) / int(period)))
    return max(1, min(limits))


def keep_freed_memory() -> None:
    """Stop glibc from handing each image's temporaries back to the kernel, which costs a fifth of the time.

    This cannot be undone, so it is for mmil's own processes, never for a host's.
    """
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(-3, 16 * 2**20)  # M_MMAP_THRESHOLD
        mallopt(-1, 64 * 2**20)  # M_TRIM_THRESHOLD


@contextmanager
def workers(jobs: int | None) -> Iterator[ThreadPoolExecutor]:
    """A pool of `jobs` threads, on each of which the numerical libraries start no more."""
    with single_threaded_libraries():
        pool = ThreadPoolExecutor(jobs or available_cores(), initializer=limit_worker_thread)
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)


def alongside[R](task: Callable[[], R], other: Callable[[], object], jobs: int | None) -> R:
    """The result of `task`, with `other` run beside it if there is a core for that."""
    with workers(1) as pool:
        beside = pool.submit(other)
        if (jobs or available_cores()) == 1:
            beside.result()
        return task()


def in_order[T, R](
    function: Callable[[T], R], items: Iterable[T], jobs: int | None, ahead: int = 4, waiting: int = 0
) -> Generator[R]:
    """`map` on threads, never more than `ahead` items for each thread ahead of the reader.

    Brief items run on the reader's own thread. `waiting` more threads take items, but only `jobs` compute at once:
    the others are `idle`, or wait for a core.
    """
    jobs = jobs or available_cores()
    cores, stopped = threading.Semaphore(jobs), Future[None]()
    usual = 20 * _BRIEF  # seconds an item, lately

    def timed(item: T) -> tuple[R, float]:
        start = time.perf_counter()
        return function(item), time.perf_counter() - start

    def on_a_core(item: T) -> tuple[R, float]:
        _this_thread.cores, _this_thread.stopped = cores, stopped
        with cores:
            if stopped.done():
                raise CancelledError
            return function(item), 1.0  # never brief

    def noted(done: tuple[R, float]) -> R:
        nonlocal usual
        usual += (done[1] - usual) / 16
        return done[0]

    with workers(jobs + waiting) as pool:
        pending: deque[Future[tuple[R, float]]] = deque()
        try:
            for number, item in enumerate(items):
                # Threads that fight for the GIL make brief items look long, so now and then a few are timed alone.
                if usual < _BRIEF or (usual < 15 * _BRIEF and number // 64 in (1, 16, 256, 4096)):
                    while pending:
                        yield pending.popleft().result()[0]
                    yield noted(timed(item))
                else:
                    pending.append(pool.submit(on_a_core if waiting else timed, item))
                    if len(pending) > ahead * jobs + 2 * waiting:
                        yield noted(pending.popleft().result())
            while pending:
                yield pending.popleft().result()[0]
        finally:
            stopped.set_result(None)


@contextmanager
def idle() -> Iterator[None]:
    """Lend this thread's core to another of `in_order`'s meanwhile."""
    cores = getattr(_this_thread, "cores", threading.Semaphore())
    cores.release()
    try:
        yield
    finally:
        cores.acquire()


def awaited[R](future: Future[R]) -> R:
    """The result of work that needs no core. The wait ends too if `in_order`'s reader stops."""
    with idle():
        wait([future, getattr(_this_thread, "stopped", future)], return_when=FIRST_COMPLETED)
    if not future.done():
        raise CancelledError
    return future.result()


def in_turns[R](tasks: Sequence[Iterator[R]], jobs: int | None) -> Iterator[tuple[int, R]]:
    """Advance iterators on threads, a step at a time, and yield (task, value) as steps end.

    Taking turns lets the last few tasks end together, where whole tasks would leave cores idle.
    """
    jobs = jobs or available_cores()
    waiting = deque(range(len(tasks)))
    with workers(jobs) as pool:
        running: dict[Future[R | None], int] = {}
        while waiting or running:
            while waiting and (len(running) < jobs or len(running) + len(waiting) < 2 * jobs):
                task = waiting.popleft()
                running[pool.submit(next, tasks[task], None)] = task
            for future in wait(running, return_when=FIRST_COMPLETED).done:
                task = running.pop(future)
                if (value := future.result()) is not None:
                    running[pool.submit(next, tasks[task], None)] = task
                    yield task, value

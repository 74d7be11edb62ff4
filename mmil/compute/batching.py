"""Gather the single inputs of many threads into the batches that a GPU needs."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future

import numpy as np

from mmil.compute.threads import idle


class Batcher[R]:
    """Whichever thread finds the device free runs all that has queued up, while the others go on decoding.

    Every batch is padded to `size`: kernels are chosen by shape, and a row must not depend on how many came with it.
    """

    def __init__(self, function: Callable[[np.ndarray], Sequence[R]], size: int) -> None:
        self._function, self._size = function, size
        self._queue: deque[tuple[np.ndarray, Future[R]]] = deque()
        self._device = threading.Lock()

    def __call__(self, inputs: Sequence[np.ndarray]) -> list[R]:
        results: list[Future[R]] = [Future() for _ in inputs]
        self._queue.extend(zip(inputs, results, strict=True))
        with idle(), self._device:
            while not results[-1].done():
                self._run([self._queue.popleft() for _ in range(min(self._size, len(self._queue)))])
        return [result.result() for result in results]

    def _run(self, taken: list[tuple[np.ndarray, Future[R]]]) -> None:
        try:
            batch = np.zeros((self._size, *taken[0][0].shape), taken[0][0].dtype)
            np.stack([each for each, _ in taken], out=batch[: len(taken)])
            outputs = self._function(batch)
        except BaseException as error:  # every waiting thread must learn of it, or it would wait for ever
            for _, result in taken:
                result.set_exception(error)
            raise
        for (_, result), output in zip(taken, outputs, strict=False):
            result.set_result(output)

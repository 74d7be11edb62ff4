"""The exact search of `search.nearest`, by torch on a GPU."""

import numpy as np
import torch

_QUERIES, _ROWS = 1024, 2**17  # of one matrix product: half a GB


class DeviceSearch:
    """Holds the float16 corpus on the device."""

    def __init__(self, corpus: np.ndarray, device: torch.device) -> None:
        self._corpus = torch.from_numpy(corpus).to(device)

    def nearest(self, queries: np.ndarray, count: int, jobs: int | None) -> np.ndarray:
        blocks = torch.from_numpy(queries).to(self._corpus.device).float().split(_QUERIES)
        return torch.cat([self._best(block, count) for block in blocks]).cpu().numpy()

    def _best(self, queries: torch.Tensor, count: int) -> torch.Tensor:
        scores, rows = [], []
        for number, block in enumerate(self._corpus.split(_ROWS)):
            best = (queries @ block.float().T).topk(min(count, len(block)))
            scores.append(best.values)
            rows.append(best.indices + number * _ROWS)
        return torch.cat(rows, 1).gather(1, torch.cat(scores, 1).topk(min(count, len(self._corpus))).indices)

"""A small detector on the tokens, which true boxes make possible.

Each token guesses whether it is the centre of an object of each class, and how far that object's four sides lie. From
a few dozen images it learns too little to stand alone. But it errs in other ways than the maps do, so its guesses
choose among the objects that the maps offer (see `instances`).
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from mmil.compute.libraries import single_threaded_libraries
from mmil.geometry.boxes import Size
from mmil.geometry.tokens import size_of

if TYPE_CHECKING:
    from torch import Tensor

_WIDTH, _DILATIONS = 48, (1, 2, 4)
_MOST_GUESSES, _LEAST_HEAT = 400, 0.08  # of a class in an image; as a share of its best
OUTWARDS = np.array([-1, -1, 1, 1], np.float32)


class Guesses(NamedTuple):
    """One class's in one image: boxes (n, 4) in its pixels, and how sure each is (n,), from 0 to 1."""

    boxes: np.ndarray
    heat: np.ndarray


@dataclass
class Detector:
    """W is the hidden width. The last input or output of a layer is the one that all classes share."""

    peaks: np.ndarray  # (C,): the usual peak of a class's response, by which that is divided. Not trained.
    of_tokens: np.ndarray  # (W, D)
    of_responses: np.ndarray  # (W, C + 1)
    filters: np.ndarray  # (layers, W, W, 3, 3)
    biases: np.ndarray  # (1 + layers, W)
    centres: np.ndarray  # (C + 1, W + 1), with the bias last
    sides: np.ndarray  # (C + 1, 4, W + 1): the log of a distance in tokens
    shortcut: np.ndarray  # (): the responses' own say on the centres

    @classmethod
    def untrained(cls, dimension: int, peaks: np.ndarray, sides: np.ndarray, rng: np.random.Generator) -> Self:
        """`sides` (C, 4) are the logs of the usual distances."""

        def drawn(inputs: int, *shape: int) -> np.ndarray:
            return rng.uniform(-1, 1, shape).astype(np.float32) / inputs**0.5

        outputs, layers = len(peaks) + 1, len(_DILATIONS)
        centres, distances = (0.1 * drawn(_WIDTH, outputs, *each, _WIDTH + 1) for each in ((), (4,)))
        centres[:-1, -1], distances[:-1, :, -1] = -5, sides
        inputs = drawn(dimension, _WIDTH, dimension), drawn(outputs, _WIDTH, outputs)
        filters, biases = drawn(9 * _WIDTH, layers, _WIDTH, _WIDTH, 3, 3), np.zeros((1 + layers, _WIDTH), np.float32)
        return cls(peaks, *inputs, filters, biases, centres, distances, np.array(3, np.float32))

    def tensors(self) -> dict[str, Tensor]:
        """Its fields, sharing their memory."""
        import torch

        return {name: torch.from_numpy(np.asarray(values)) for name, values in vars(self).items()}

    def guesses(
        self, grid: np.ndarray, responses: np.ndarray, size: Size, classes: Sequence[int]
    ) -> dict[int, Guesses]:
        """Of these classes, from an image's standardised tokens (h, w, D) and their responses (h, w, C)."""
        import torch

        weights, found = self.tensors(), {}
        with single_threaded_libraries():
            logits, hidden = centres_and_hidden(weights, *(torch.from_numpy(each)[None] for each in (grid, responses)))
            for c in classes:
                heat = logits[0, ..., c].double().sigmoid().numpy().ravel()
                best = np.argsort(-heat, kind="stable")[:_MOST_GUESSES]
                best = best[heat[best] >= _LEAST_HEAT * heat[best[0]]]
                y, x = np.divmod(best, grid.shape[1])
                reach = distances(weights, hidden[0, y, x], torch.full((len(best),), c)).numpy()
                boxes = (np.column_stack([x, y, x, y]) + 0.5 + OUTWARDS * reach) / np.tile(size_of(grid), 2)
                found[c] = Guesses(boxes.clip(0, 1) * np.tile(size, 2), heat[best])
        return found


def centres_and_hidden(weights: Mapping[str, Tensor], tokens: Tensor, responses: Tensor) -> tuple[Tensor, Tensor]:
    """The centres' logits (n, h, w, C) and the hidden values (n, h, w, W), for n grids."""
    import torch
    from torch.nn.functional import conv2d, linear

    levels = responses / weights["peaks"]
    both = torch.cat([levels, levels.amax(dim=3, keepdim=True)], dim=3)
    hidden = linear(tokens, 0.5 * weights["of_tokens"], weights["biases"][0]) + linear(
        both, 2 * weights["of_responses"]
    )
    hidden = hidden.permute(0, 3, 1, 2)
    for filters, bias, dilation in zip(weights["filters"], weights["biases"][1:], _DILATIONS, strict=True):
        hidden = hidden + conv2d(hidden.relu(), filters, bias, padding=dilation, dilation=dilation)
    hidden, centres = hidden.relu().permute(0, 2, 3, 1), weights["centres"][:-1] + weights["centres"][-1]
    return linear(hidden, centres[:, :-1], centres[:, -1]) + weights["shortcut"] * levels, hidden


def distances(weights: Mapping[str, Tensor], hidden: Tensor, classes: Tensor) -> Tensor:
    """(n, 4): from tokens with these hidden values (n, W) to the sides of their objects of these classes (n,)."""
    own = (weights["sides"][:-1] + weights["sides"][-1]).index_select(0, classes)
    return ((own[..., :-1] * hidden[:, None]).sum(dim=2) + own[..., -1]).clamp(-5, 5).exp()

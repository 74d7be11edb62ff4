"""Train the MIL network by AdamW, and stop when the error on held-out bags rises.

Member m never learns from fold m, so the pass that trains the others also validates it. A batch is cut into
pieces by its bags' sizes alone, and their gradients are summed in order: threads change nothing in the result.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mmil.compute.checkpoints import Checkpoint
from mmil.compute.groups import Arrays
from mmil.compute.ragged import runs
from mmil.compute.threads import workers
from mmil.messages import progress
from mmil.networks.adamw import AdamW, Group
from mmil.networks.chunks import LARGE_BAG
from mmil.networks.loss import Loss
from mmil.networks.network import Inputs, Network
from mmil.networks.settings import SMALL

SMOOTHING = 0.1  # of the softmax's targets
_MIX_PRIOR, _OFFSET_PRIOR = 4.0, 1.0  # how firmly the experts are held to equal shares, and the classes to no offset
_NOISE = 1.1  # an epoch this close to the least error is as good, and being later is better
_PIECE_VALUES, _LEAST_WIDTH = 3_200_000, 256
_BIAS_SPEED = 15  # the bag's bias has far to go, and one weight to do it with


class Bags(NamedTuple):
    inputs: Callable[[int], Inputs]
    values: np.ndarray  # (B,) how many numbers each holds
    labels: np.ndarray  # (B, C)
    exclusive: bool
    fold: np.ndarray  # (B,)


@dataclass(frozen=True)
class Schedule:
    epochs: int
    batch: int
    learning_rate: float
    weight_decay: float


class _Pieces:
    """Cuts a series of bags into pieces of at most about `_PIECE_VALUES`, and works through those on threads."""

    def __init__(self, network: Network, bags: Bags, pool: Executor, jobs: int | None) -> None:
        first = next(iter(network.branches.values()))
        first.jobs, self._pool = jobs, pool
        self._large = bags.values > LARGE_BAG * first.spec["dimension"]
        # The hidden layers of narrow instances take more room than their inputs.
        self._costs = bags.values * max(1, _LEAST_WIDTH // first.spec["dimension"])
        self._costs[self._large] = np.maximum(self._costs[self._large], _PIECE_VALUES)
        self._fewest = 2 if bags.values.sum() > SMALL else 1

    def of(self, chosen: np.ndarray) -> list[np.ndarray]:
        costs = self._costs[chosen]
        return [chosen[run] for run in runs(costs, min(_PIECE_VALUES, costs.sum() // self._fewest + 1))]

    def map[R](self, function: Callable[[int], R], pieces: list[np.ndarray]) -> Iterator[R]:
        """`function` of each piece's number. A very large bag has all the threads, and a signal soon stops it."""
        shared = [number for number, piece in enumerate(pieces) if not self._large[piece[0]]]
        yield from (self._pool.map if len(shared) > 1 else map)(function, shared)
        yield from (function(number) for number, piece in enumerate(pieces) if self._large[piece[0]])


def held_out(network: Network, bags: Bags) -> Tensor:
    """(members, B) bool. Where the bags allow one fold only, nothing is held out."""
    return torch.tensor((bags.fold == np.arange(network.members)[:, None]) & bags.fold.any())


def centre(network: Network, bags: Bags) -> None:
    """Start the bags' scores at 0: the log layer's would start at the log of the bag's size."""
    with torch.no_grad():
        sample = range(0, len(bags.fold), -(-len(bags.fold) // 8))
        network.bias.sub_(torch.cat([network([bags.inputs(i)]) for i in sample], dim=3).mean(dim=3, keepdim=True))


def train(
    network: Network,
    bags: Bags,
    schedule: Schedule,
    seed: int,
    jobs: int | None,
    checkpoint: Checkpoint,
    upstream: tuple[Sequence[Tensor], float] = ((), 0),
) -> list[float]:
    """Returns each epoch's held-out error. `upstream` is weights behind the inputs, with their learning rate."""
    loss, held, rng = Loss(bags.labels, bags.exclusive, SMOOTHING), held_out(network, bags), np.random.default_rng(seed)
    own = [weight for weight in network.parameters() if weight is not network.bias]
    optimiser = AdamW(
        Group(own, schedule.learning_rate, schedule.weight_decay),
        Group([network.bias], schedule.learning_rate * _BIAS_SPEED, 0),
        Group(list(upstream[0]), upstream[1], 0),
    )
    weights, batches = optimiser.weights, math.ceil(len(bags.fold) / schedule.batch)
    part = "finetune" if upstream[0] else "network"
    state = _State(optimiser, checkpoint.saved(part))

    def gradient(number: int) -> tuple[Sequence[Tensor], float]:
        piece = pieces[number]
        logits = network([*map(bags.inputs, piece.tolist())], torch.Generator().manual_seed(int(seeds[number])))
        losses, out = loss(logits, piece).sum(dim=0), held[:, piece].to(logits.device)
        gradients = torch.autograd.grad(losses[~out].sum() / schedule.batch, weights, materialize_grads=True)
        return gradients, float(loss.error(logits.detach(), piece).mean(dim=0)[out].sum())

    with workers(jobs) as pool:
        cutter = _Pieces(network, bags, pool, jobs)
        for epoch in progress(range(schedule.epochs), schedule.epochs, "training", "epochs"):
            if state.has_stalled(max(3, schedule.epochs // 4)):
                break
            order = np.array_split(rng.permutation(len(bags.fold)), batches)
            for step, batch in enumerate(progress(order, batches, "epoch", "steps"), epoch * batches):
                pieces = cutter.of(batch)
                seeds = rng.integers(2**62, size=len(pieces))
                if step < state.steps:  # done before the checkpoint, but the draws must be made again
                    continue
                total: list[Tensor] = []
                for gradients, error in cutter.map(gradient, pieces):
                    state.error += error
                    total = [*map(torch.add, total, gradients, strict=True)] if total else list(gradients)
                optimiser.step(total, 1 - step / (batches * schedule.epochs))
                state.steps += 1
                if state.steps % batches == 0:
                    state.end_epoch(max(1, int(held.sum())))
                checkpoint.offer(part, state.arrays)
    _assign(weights, state.best)
    checkpoint.offer(part, state.arrays().copy)  # as it is now, since fine-tuning goes on with the same weights
    return state.curve


class _State:
    """Where training stands: all that a checkpoint holds."""

    def __init__(self, optimiser: AdamW, saved: Arrays) -> None:
        self.steps, self.error, self.curve = 0, 0.0, list[float]()  # the held-out error so far, and of each epoch
        self._weights, self.best = optimiser.weights, [weight.detach().clone() for weight in optimiser.weights]
        self._tensors = [*self._weights, *self.best, *optimiser.state]
        if saved:
            self.steps, self.error, self.curve = (saved[name].tolist() for name in ("steps", "error", "curve"))
            _assign(self._tensors, [torch.from_numpy(saved[str(i)]) for i in range(len(self._tensors))])

    def arrays(self) -> Arrays:
        arrays = {name: np.array(getattr(self, name)) for name in ("steps", "error", "curve")}
        return arrays | {str(i): tensor.detach().cpu().numpy().copy() for i, tensor in enumerate(self._tensors)}

    def end_epoch(self, held_out: int) -> None:
        self.curve.append(self.error / held_out)
        self.error = 0.0
        if self.curve[-1] <= _NOISE * min(self.curve):
            _assign(self.best, self._weights)

    def has_stalled(self, patience: int) -> bool:
        """Whether none of the last epochs was about as good as the best before it."""
        as_good = np.array(self.curve) <= _NOISE * np.minimum.accumulate(self.curve)
        return len(self.curve) > patience and not as_good[-patience:].any()


def _assign(weights: Sequence[Tensor], values: Sequence[Tensor]) -> None:
    with torch.no_grad():
        for weight, value in zip(weights, values, strict=True):
            weight.copy_(value)


def mix_experts(network: Network, bags: Bags, jobs: int | None) -> np.ndarray:
    """Choose the mix on held-out bags. Returns their logits (B, C), and NaN for bags that every member learnt from."""
    validated = np.flatnonzero(bags.fold < network.members)
    logits = torch.full((len(network.mix), *bags.labels.T.shape), torch.nan)

    def score(number: int) -> None:
        piece = pieces[number]
        with torch.no_grad():
            members = network([*map(bags.inputs, piece.tolist())]).cpu()
        logits[:, :, piece] = members.transpose(1, 2)[:, :, bags.fold[piece], range(len(piece))]

    with workers(jobs) as pool:
        cutter = _Pieces(network, bags, pool, jobs)
        pieces = cutter.of(validated)
        list(cutter.map(score, pieces))
    if len(network.mix) > 1:
        mix, offsets = _stacked(logits[:, :, validated], Loss(bags.labels, bags.exclusive), validated)
        logits += offsets / mix.sum()
        with torch.no_grad():
            network.mix.copy_(mix)
            network.bias.add_((offsets / mix.sum()).to(network.bias.device))
    return torch.tensordot(network.mix.cpu(), logits, 1).T.numpy()


def _stacked(logits: Tensor, loss: Loss, bags: np.ndarray) -> tuple[Tensor, Tensor]:
    """The experts' weights (experts,) and the classes' offsets (classes, 1) of the least loss.

    A member's own bags score higher than new ones do, most of all in rare classes. The offsets make up for that.
    """
    from scipy.optimize import minimize

    experts, classes = logits.shape[:2]
    start = np.hstack([np.full(experts, 1 / experts), np.zeros(classes)])
    prior = np.repeat([_MIX_PRIOR, _OFFSET_PRIOR], [experts, classes])

    def objective(values: np.ndarray) -> tuple[float, np.ndarray]:
        both = torch.tensor(values, requires_grad=True)
        total = loss(torch.tensordot(both[:experts], logits.double(), 1) + both[experts:, None], bags).sum()
        total = total * (1 if loss.exclusive else classes)  # each class's label is then a finding of its own
        gradient = torch.autograd.grad(total, both)[0].numpy()
        return total.item() + prior @ (values - start) ** 2, gradient + 2 * prior * (values - start)

    bounds = [(0.01, None)] * experts + [(None, None)] * classes
    best = torch.tensor(minimize(objective, start, jac=True, method="L-BFGS-B", bounds=bounds).x, dtype=torch.float32)
    return best[:experts], best[experts:, None]

"""The MIL network. It holds several members side by side, each trained without one fold; their mean predicts.

Objects are best found by a few instances, and scenes by the image as a whole. So where there is a branch for the
whole image, it is trained as a second expert beside the MIL layer. Where there are prototypes, `Focus` is a third.
Held-out bags choose how they are mixed.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from mmil.compute.distinct import distinct
from mmil.compute.libraries import single_threaded_libraries
from mmil.features.scaling import standardisation
from mmil.networks.chunks import CHUNK, LARGE_BAG, InChunks
from mmil.networks.focus import Focus
from mmil.networks.pooling import LogSums, Scored, pool

Inputs = dict[str, Tensor]  # a bag's standardised instances (n, D), by branch
WHOLE = "image"  # the branch that is an expert of its own
FOCUS = "focus"  # the input of the expert of that name
_COPIES, _BONUS = "copies", "bonus"  # each token's instance, and the log of how many tokens each instance stands for
GAIN = 0.5  # on the bag's score, so that the same loss asks for sharper instance scores


class Layer(nn.Module):
    """A linear layer for each member: (n, inputs) or (members, inputs, n) to (members, outputs, n)."""

    def __init__(self, members: int, inputs: int, outputs: int, generator: torch.Generator | None) -> None:
        super().__init__()
        shape = members, outputs, inputs
        self.weight = nn.Parameter(
            torch.randn(shape, generator=generator) / inputs**0.5 if generator else torch.zeros(shape)
        )
        self.bias = nn.Parameter(torch.zeros(members, outputs, 1))

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight.to(x.dtype)
        product = (weight.flatten(0, 1) @ x.T).unflatten(0, weight.shape[:2]) if x.ndim == 2 else weight @ x
        return product + self.bias.to(x.dtype)


class Branch(nn.Module):
    """Scores one set of instances: an optional hidden layer, then a linear one, and perhaps gated attention."""

    mean: Tensor
    scale: Tensor
    whitening: Tensor | None
    jobs: int | None = 1  # threads that share a very large bag

    def __init__(self, spec: Mapping[str, Any], classes: int, members: int, generator: torch.Generator) -> None:
        super().__init__()
        self.spec, dimension = spec, spec["dimension"]
        self.register_buffer("mean", torch.zeros(dimension))
        self.register_buffer("scale", torch.ones(dimension))
        self.register_buffer("whitening", torch.eye(dimension) if spec.get("whitened") else None)
        self.hidden = Layer(members, dimension, spec["hidden"], generator) if spec["hidden"] else None
        width = spec["hidden"] or dimension
        self.out = Layer(members, width, classes, None)
        self.gates = Layer(members, width, 2 * spec["attention"], generator) if spec["attention"] else None
        self.attend = Layer(members, spec["attention"], classes, generator) if spec["attention"] else None

    def standardised(self, features: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        features, limit = features.to(self.mean.device), self.spec["clip"]
        blocks = features.split(len(features) if features.is_cuda else 1 + 2**17 // len(self.mean))  # stay in the cache
        parts = [(block - self.mean).mul_(self.scale).clamp_(-limit, limit).to(dtype) for block in blocks]
        return parts[0] if len(parts) == 1 else torch.cat(parts)

    def standardised_in_place(self, features: Tensor, dtype: torch.dtype) -> Tensor:
        """The same in no more room than `features`, which it overwrites if it can. It may then be float16."""
        dtype = dtype if dtype.itemsize <= features.itemsize else features.dtype
        fits = dtype.itemsize == features.itemsize
        out = features.view(dtype) if fits else torch.empty(features.shape, dtype=dtype)
        for block, its_out in zip(features.split(CHUNK), out.split(CHUNK), strict=True):
            its_out.copy_(self.standardised(block, dtype))
        return out.to(self.mean.device)

    def whitened(self, standardised: Tensor) -> Tensor:
        """Unit vectors in the whitened space, if the branch has one."""
        if self.whitening is None:
            return standardised
        return nn.functional.normalize((standardised @ self.whitening.to(standardised.dtype)).float()).to(
            standardised.dtype
        )

    def forward(self, bags: Sequence[Tensor], rng: torch.Generator | None) -> Scored:
        """`rng` is given in training, for dropout."""
        x, sizes = _joined(bags), [bag.shape[0] for bag in bags]
        if rng and (rate := self.spec["input_dropout"]):
            x = x * _dropout_mask(x.shape, rate, rng).to(x)
        mask = None
        if self.hidden and rng and (rate := self.spec["dropout"]):  # members share it, and a large bag's instances too
            mask = _dropout_mask((self.spec["hidden"], len(x) if len(x) < min(10_000, LARGE_BAG) else 1), rate, rng)
        if len(x) > LARGE_BAG and not x.requires_grad:
            outputs = InChunks.apply(partial(self.layers, mask=mask), x, self.jobs, *self.parameters())
        else:
            outputs = self.layers(x, mask)
        padding = rows = None
        if min(sizes) < max(sizes):  # only the scores are padded, so small bags beside large ones cost next to nothing
            place, ends = np.arange(max(sizes)), np.cumsum(sizes)[:, None]
            padding = torch.from_numpy(place >= np.array(sizes)[:, None]).to(x.device)
            rows = torch.from_numpy(np.minimum(ends - np.array(sizes)[:, None] + place, ends[-1] - 1).ravel()).to(
                x.device
            )
        scores, *attention = (outputs if rows is None else outputs.index_select(3, rows)).unflatten(3, (len(bags), -1))
        return Scored(scores * self.spec["gain"], padding, *attention)

    def as_one_instance(self, bags: Sequence[Tensor], bonuses: Sequence[Tensor]) -> Scored:
        """For a linear branch: one score a bag, which the log layer pools as it would all of the bag's."""
        weight, bias, x = self.spec["gain"] * self.out.weight, self.spec["gain"] * self.out.bias, _joined(bags)
        sums = LogSums.apply(weight.flatten(0, 1).to(x.dtype) @ x.T, bonuses)
        return Scored((sums.unflatten(0, weight.shape[:2]) + bias)[..., None], None)

    def layers(self, x: Tensor, mask: Tensor | None = None) -> Tensor:
        """From instances (n, D) to their scores and any attention, (1 or 2, members, classes, n), in float32."""
        x = x.float() if x.dtype == torch.float16 else x
        if self.hidden:
            x = self.hidden(x).relu_()
            x = x if mask is None else x * mask.to(x)
        outputs = [self.out(x)]
        if self.gates and self.attend:
            value, gate = self.gates(x).chunk(2, dim=1)
            outputs.append(self.attend(value.tanh() * gate.sigmoid()))
        return torch.stack(outputs).float()


def _joined(bags: Sequence[Tensor]) -> Tensor:
    """Their instances (n, D), and perhaps a few rows of zeros.

    oneDNN compiles its bfloat16 products anew for each shape, which takes longer than a step.
    """
    sizes, first = [bag.shape[0] for bag in bags], bags[0]
    if first.dtype != torch.bfloat16 or min(sizes) == max(sizes):
        return first if len(bags) == 1 else torch.cat(list(bags))
    more = -sum(sizes) % (1 << max(5, sum(sizes).bit_length() - 5))
    return torch.cat([*bags, first.new_zeros(more, first.shape[1])])


def _dropout_mask(shape: Sequence[int], rate: float, rng: torch.Generator) -> Tensor:
    return (torch.rand(shape, generator=rng) >= rate) / (1 - rate)


class Network(nn.Module):
    mix: Tensor

    def __init__(self, spec: Mapping[str, Any], classes: int, seed: int) -> None:
        super().__init__()
        generator = torch.Generator().manual_seed(seed)
        self.pooling, self.members = spec["pooling"], spec["members"]
        self.branches = {
            name: Branch(each, classes, self.members, generator) for name, each in spec["branches"].items()
        }
        for name, branch in self.branches.items():
            self.add_module(name, branch)
        regions = spec["branches"].get("regions", {})
        self.focus = Focus(self.members, classes, regions["dimension"]) if regions.get("whitened") else None
        experts = 1 + (WHOLE in self.branches) + bool(self.focus)
        self.bias = nn.Parameter(torch.zeros(experts, self.members, classes, 1))
        self.register_buffer("mix", torch.ones(experts) / experts)

    def learn_standardisation(self, sample: Mapping[str, np.ndarray]) -> None:
        for name, branch in self.branches.items():
            branch.mean, branch.scale = map(torch.from_numpy, standardisation(sample[name]))
            branch.scale.view(len(branch.spec["parts"]), -1).mul_(torch.tensor(branch.spec["parts"])[:, None])

    @torch.no_grad()
    def start_from(self, mean: np.ndarray, scale: np.ndarray, whitening: np.ndarray, prototypes: np.ndarray) -> None:
        """Take on a whitened space of tokens, and the prototypes (members, classes, D) found in it."""
        assert self.focus
        regions = self.branches["regions"]
        regions.mean, regions.scale, regions.whitening = map(torch.from_numpy, (mean, scale, whitening))
        self.focus.prototypes = torch.from_numpy(prototypes)
        regions.out.weight.copy_(self.focus.prototypes)

    def standardised(self, features: Mapping[str, np.ndarray | Tensor], dtype: torch.dtype = torch.float32) -> Inputs:
        """Whitened tokens that are copies of one another become one instance, which counts for them all."""
        inputs, given = {}, features.get("regions")
        if self.focus and isinstance(given, np.ndarray):
            first, inverse, counts = distinct(given)
            features, inputs[_COPIES] = {**features, "regions": given[first]}, torch.from_numpy(inverse)
            inputs[_BONUS] = torch.from_numpy(np.log(counts)).to(self.bias.device)
        for name, branch in self.branches.items():
            inputs[name] = branch.standardised(torch.as_tensor(features[name]), dtype)
        if self.focus:
            tokens, inputs["regions"] = inputs["regions"], self.branches["regions"].whitened(inputs["regions"])
            inputs[FOCUS] = self.focus.pooled(tokens, inputs["regions"], inputs.get(_BONUS, 0))
        return inputs

    def forward(self, bags: Sequence[Inputs], rng: torch.Generator | None = None) -> Tensor:
        """Logits (experts, members, classes, bags)."""
        return self.pooled(self._scored(bags, rng))

    def _scored(self, bags: Sequence[Inputs], rng: torch.Generator | None) -> dict[str, Scored]:
        sets = {}
        for name, branch in self.branches.items():
            instances, keep = [bag[name] for bag in bags], branch.spec["keep"] if rng else 1
            bonuses = [bag[_BONUS] for bag in bags] if name == "regions" and _BONUS in bags[0] else None
            if rng and bonuses and instances[0].is_cpu and max(map(len, instances)) <= LARGE_BAG:
                sets[name] = branch.as_one_instance(instances, bonuses)
                continue
            if keep < 1:
                instances = [x[torch.randperm(len(x), generator=rng)[: 1 + int(keep * len(x))]] for x in instances]
            scored = branch(instances, rng)
            sets[name] = (
                scored._replace(scores=scored.scores - np.log(keep)) if self.pooling == "log" and keep < 1 else scored
            )
            if bonuses:
                sets[name] = sets[name]._replace(bonuses=nn.utils.rnn.pad_sequence(bonuses, batch_first=True))
        if self.focus:
            sets[FOCUS] = Scored(self.focus([bag[FOCUS] for bag in bags])[..., None], None)
        return sets

    def pooled(self, sets: dict[str, Scored]) -> Tensor:
        """Logits (experts, members, classes, bags), from each branch's scores."""
        alone = {name: sets[name].scores[..., 0] for name in (WHOLE, FOCUS) if name in sets}
        others = [scored for name, scored in sets.items() if name not in alone]
        return GAIN * torch.stack([pool(others, self.pooling), *alone.values()]) + self.bias

    @single_threaded_libraries()
    @torch.inference_mode()
    def scores(
        self, features: Mapping[str, np.ndarray], regions: bool
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
        """One bag's logits (1, classes) and, if `regions`, their `instance_scores` and any attention (n, classes)."""
        sets = self._scored([inputs := self.standardised(features)], None)
        logits = (self.mix @ self.pooled(sets).mean(dim=(1, 3))).cpu().numpy()[None]
        if not regions:
            return logits, logits[:0], None
        each, attention = _members_mean(sets["regions"].scores), sets["regions"].attention
        each = each[inputs[_COPIES].numpy()] if _COPIES in inputs else each
        return logits, each, None if attention is None else _members_mean(attention.softmax(dim=-1))

    @single_threaded_libraries()
    def instance_scores(self, branch: str, features: np.ndarray) -> np.ndarray:
        """(n, classes): the members' mean."""
        with torch.no_grad():
            own = self.branches[branch]
            scored = own([own.whitened(own.standardised(torch.as_tensor(features)))], None)
        return _members_mean(scored.scores)


def _members_mean(values: Tensor) -> np.ndarray:
    return values[:, :, 0].mean(dim=0).T.cpu().numpy()

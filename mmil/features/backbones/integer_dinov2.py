"""DINOv2 on an x86 processor, with its products in small integers. It needs neither torch nor transformers."""

import threading
from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from safetensors import SafetensorError, deserialize

from mmil.compute.halves import aligned
from mmil.compute.libraries import single_threaded_libraries
from mmil.errors import InputError
from mmil.features.backbones import integer_kernels as kernels
from mmil.features.backbones.merging import merge
from mmil.features.hub import Pretrained

_AT_ONCE = 128  # tokens in the feed-forward layers, whose hidden values then stay in the cache
_WHOLE_TILES = 32  # tokens, on any processor


class _Block(NamedTuple):
    qkv: kernels.Linear
    projection: kernels.Linear
    widening: kernels.Linear
    narrowing: kernels.Linear


class IntegerDinov2:
    """The network that a recipe's `settings` name.

    The norms' scales and shifts are folded into the layers after them. Whatever is added to a token has its mean
    taken away beforehand, which no norm can tell, so that a norm is only a division. Merged tokens count for as many
    in attention, and all come out with their group's value.
    """

    @single_threaded_libraries()
    def __init__(self, found: Pretrained, settings: Mapping[str, Any]) -> None:
        try:
            self._prepare(found.settings("config.json"), _weights(found), settings)
        except (KeyError, ValueError, SafetensorError) as error:
            raise InputError(f"{found.name}: its file lacks DINOv2's weights, or they are damaged ({error})") from error

    def _prepare(
        self, config: Mapping[str, Any], weights: Mapping[str, np.ndarray], settings: Mapping[str, Any]
    ) -> None:
        width, self._epsilon = config["hidden_size"], float(config.get("layer_norm_eps", 1e-6))
        self._blocks = [_block(weights, f"encoder.layer.{i}.", width) for i in range(config["num_hidden_layers"])]
        self._layers = settings.get("layers") or [len(self._blocks)]
        self._merging = dict(settings.get("merging", ()))
        self._scales, self._shifts = _layer(weights, "layernorm", width)
        mean, std = (255 * np.array(settings["normalisation"][name], np.float32) for name in ("mean", "std"))
        filters = _centred(weights["embeddings.patch_embeddings.projection.weight"]).transpose(0, 2, 3, 1)
        self._patch, self._filters = filters.shape[1], np.ascontiguousarray(filters / std).reshape(width, -1)
        bias = _centred(weights["embeddings.patch_embeddings.projection.bias"])
        positions = _centred(weights["embeddings.position_embeddings"][0].T).T
        side = round((len(positions) - 1) ** 0.5)
        self._class_token = positions[0] + _centred(weights["embeddings.cls_token"].ravel())
        self._learnt = (positions[1:] + bias - self._filters @ np.tile(mean, self._patch**2)).reshape(side, side, -1)
        self._positions, self._threads = lru_cache(maxsize=16)(self._resized_positions), threading.local()

    def _resized_positions(self, rows: int, columns: int) -> np.ndarray:
        """As tiles, with the class token first."""
        side = len(self._learnt)
        down = (_bicubic(side, rows) @ self._learnt.reshape(side, -1)).reshape(rows, side, -1)
        return kernels.as_tiles(np.vstack([self._class_token, *(_bicubic(side, columns) @ down)]))

    @single_threaded_libraries()
    def __call__(self, images: Sequence[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray]]:
        """The tokens (h, w, D) and vector (D,) of each of some (H, W, 3) uint8 images."""
        return [self._forward(pixels) for pixels in images]

    def _room(self, tiles: int, width: int, lanes: int) -> list[np.ndarray]:
        """For the tokens, for attention's input and output, and for the hidden values.

        Each thread keeps its own, since fresh memory costs a twentieth of the time.
        """
        ends = np.cumsum([tiles, 3 * tiles, tiles, 4 * _AT_ONCE // lanes])
        if len(getattr(self._threads, "room", ())) < ends[-1]:
            self._threads.room = aligned((ends[-1], width, lanes), np.float32)
        parts = np.split(self._threads.room, ends)
        return [part.reshape(-1, each * width, lanes) for part, each in zip(parts, (1, 3, 1, 4), strict=False)]

    def _forward(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows, columns = (side // self._patch for side in pixels.shape[:2])
        patches = pixels.reshape(rows, self._patch, columns, -1).swapaxes(1, 2).reshape(rows * columns, -1)
        x, qkv, attended, hidden = self._room(*(positions := self._positions(rows, columns)).shape)
        x[:] = positions
        kernels.embed(np.pad(patches, ((1, 0), (0, 0))), self._filters, x)
        group, bonuses = np.arange(1 + len(patches)), np.zeros(1 + len(patches), np.float32)
        tokens = self._shifts
        for number, block in enumerate(self._blocks, 1):
            kernels.apply(block.qkv, x, qkv, self._epsilon, False)
            kernels.attend(qkv[: len(x)], bonuses, attended)
            for start in range(0, len(x), len(hidden)):
                some = x[start : start + len(hidden)]
                kernels.apply(block.projection, attended[start : start + len(some)], some, 0.0, False)
                kernels.apply(block.widening, some, hidden, self._epsilon, True)
                kernels.apply(block.narrowing, hidden[: len(some)], some, 0.0, False)
            if number in self._layers:
                tokens = tokens + self._normalised(x, len(bonuses)) * (self._scales / len(self._layers))
            if left := self._merging.get(number):
                count = _WHOLE_TILES * max(1, round(left * len(group) / _WHOLE_TILES))
                merged, group = merge(kernels.as_rows(x, len(bonuses)), group, columns, count)
                x, bonuses = kernels.as_tiles(merged), np.log2(np.bincount(group), dtype=np.float32)
        return tokens[group[1:].reshape(rows, columns)], self._shifts + self._normalised(x, 1)[0] * self._scales

    def _normalised(self, x: np.ndarray, count: int) -> np.ndarray:
        rows = kernels.as_rows(x, count)
        return rows * (np.einsum("ij,ij->i", rows, rows)[:, None] / rows.shape[1] + self._epsilon) ** -0.5


def _weights(found: Pretrained) -> dict[str, np.ndarray]:
    weights = {}
    for path in found.folder.glob("model*.safetensors"):
        for name, stored in deserialize(path.read_bytes()):
            if stored["dtype"] == "BF16":  # which NumPy lacks
                values = (np.frombuffer(stored["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
            else:
                values = np.frombuffer(stored["data"], f"<f{int(stored['dtype'][1:]) // 8}")
            weights[name] = values.astype(np.float32, copy=False).reshape(stored["shape"])
    return weights


def _layer(weights: Mapping[str, np.ndarray], name: str, *shape: int) -> tuple[np.ndarray, np.ndarray]:
    """The kernels check no bounds, so every shape is checked here."""
    weight, bias = weights[f"{name}.weight"], weights[f"{name}.bias"]
    if (weight.shape, bias.shape) != (shape, shape[:1]):
        raise ValueError(f"{name} is not of shape {shape}")
    return weight, bias


def _block(weights: Mapping[str, np.ndarray], prefix: str, width: int) -> _Block:
    def layer(name: str, outputs: int = width, inputs: int = width) -> tuple[np.ndarray, np.ndarray]:
        return _layer(weights, prefix + name, outputs, inputs)

    def after(norm: str, weight: np.ndarray, bias: np.ndarray) -> kernels.Linear:
        scales, shifts = _layer(weights, prefix + norm, width)
        return kernels.linear(weight * scales, bias + weight @ shifts)

    def before(scale: str, weight: np.ndarray, bias: np.ndarray) -> kernels.Linear:
        scales = weights[f"{prefix}{scale}.lambda1"].reshape(width)
        return kernels.linear(_centred(weight * scales[:, None]), _centred(bias * scales))

    query, key, value = (layer(f"attention.attention.{name}") for name in ("query", "key", "value"))
    in_bits = [part * np.float32(np.log2(np.e) / kernels.HEAD**0.5) for part in query]
    return _Block(
        after("norm1", *map(np.concatenate, zip(in_bits, key, value, strict=True))),
        before("layer_scale1", *layer("attention.output.dense")),
        after("norm2", *layer("mlp.fc1", outputs=4 * width)),
        before("layer_scale2", *layer("mlp.fc2", inputs=4 * width)),
    )


def _centred(values: np.ndarray) -> np.ndarray:
    return values - values.mean(axis=0)


def _bicubic(old: int, new: int) -> np.ndarray:
    """(new, old): the matrix of torch's bicubic interpolation."""
    centres = (np.arange(new)[:, None] + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    d = np.abs(taps - centres)
    shares = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, -0.75 * (d - 1) * (d - 2) ** 2)
    return np.einsum("nt,nto->no", shares, np.eye(old)[taps.clip(0, old - 1)]).astype(np.float32)

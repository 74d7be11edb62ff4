"""Bring measured values of any type and range into 8 bits without losing their contrast."""

import math
from typing import NamedTuple

import numpy as np

from mmil.errors import UnreadableError
from mmil.images.decoding import Decoding

_SAMPLE_SIDE = 1024  # a larger image's range is taken from every n-th pixel
_FULL_SCALES = (1, 255, 1023, 4095, 16383, 65535)
_FILL_VALUES = 4  # the most distinct values that are set aside as borders or saturation
_ROWS = 256  # converted at a time, which bounds the memory


class ChannelError(UnreadableError):
    """An image has more channels than can be shown, or lacks one that was picked."""


class Raster(NamedTuple):
    """An image's values as its file holds them."""

    values: np.ndarray  # (height, width, channels)
    colour: bool = False  # the first three channels are red, green and blue
    alpha: bool | None = False  # whether the last channel is opacity; None where its values must tell
    no_data: float | None = None
    inverted: bool = False  # the least value is white


class Brightness(NamedTuple):
    """The values that an image shows as black and as white, and its median."""

    black: float
    median: float
    white: float


def eight_bits(raster: Raster, decoding: Decoding) -> np.ndarray:
    """uint8 pixels, (height, width) or (height, width, 3), with transparency on white and missing values black."""
    values, (picked, alpha) = raster.values, _picked(raster, decoding.channels)
    if decoding.value_range or values.dtype == np.uint8:
        ranges = np.array([decoding.value_range or (0, 255)] * len(picked), float)
    else:
        ranges = _ranges(_sample(raster, picked), raster.colour and max(picked) < 3)
    low, high = ranges.T[::-1] if raster.inverted else ranges.T
    pixels = np.zeros((*values.shape[:2], 1 if len(picked) == 1 else 3), np.uint8)
    for top in range(0, len(values), _ROWS):
        rows = values[top : top + _ROWS]
        shares = np.fmin(np.fmax((_measured(rows[..., picked], raster.no_data) - low) / (high - low), 0), 1)
        if alpha:
            shares = 1 - (1 - shares) * np.clip(rows[..., -1:] / _opaque(values.dtype), 0, 1)
        pixels[top : top + _ROWS, :, : len(picked)] = np.rint(255 * shares)
    return pixels[..., 0] if len(picked) == 1 else pixels


def brightness(raster: Raster, decoding: Decoding) -> Brightness | None:
    """None for 8 bits, and where channels are stretched apart, since no one range would suit them."""
    if raster.values.dtype == np.uint8:
        return None
    picked = _picked(raster, decoding.channels)[0]
    ranges = np.unique(_ranges(sample := _sample(raster, picked), raster.colour and max(picked) < 3), axis=0)
    return Brightness(ranges[0, 0], float(np.nanmedian(sample)), ranges[0, 1]) if len(ranges) == 1 else None


def _sample(raster: Raster, picked: list[int]) -> np.ndarray:
    step = math.ceil(math.sqrt(math.prod(raster.values.shape[:2])) / _SAMPLE_SIDE)
    return _measured(raster.values[::step, ::step, picked], raster.no_data)


def _picked(raster: Raster, channels: tuple[int, ...] | None) -> tuple[list[int], bool]:
    """The channels to show, and whether the last one is opacity."""
    alpha = not channels and (_is_opacity(raster.values[..., -1]) if raster.alpha is None else raster.alpha)
    count = raster.values.shape[2] - alpha
    if channels is None and count > 3:
        raise ChannelError(
            f"has {count} channels; pick up to three with --channels, as in --channels 1,2,3, or join them by --frames"
        )
    if channels and max(channels) > count:
        raise ChannelError(f"--channels asks for channel {max(channels)}, but the image has {count}")
    return [channel - 1 for channel in channels] if channels else list(range(count)), alpha


def _opaque(dtype: np.dtype) -> int:
    return np.iinfo(dtype).max if dtype.kind in "iu" else 1


def _is_opacity(channel: np.ndarray) -> bool:
    """Writers tag any fourth band as alpha. A real one is constant, or mostly opaque where it is not clear."""
    shown = channel[channel != 0]
    return bool(not shown.size or shown.min() == shown.max() or np.mean(shown == _opaque(channel.dtype)) >= 0.5)


def _measured(values: np.ndarray, no_data: float | None) -> np.ndarray:
    """As float64, with NaN where nothing was measured."""
    measured = values.astype(np.float64)
    measured[~(np.abs(measured) < 1e38)] = np.nan  # float32's extremes are fill values too
    if no_data is not None:
        measured[values == no_data] = np.nan
    return measured


def _ranges(sample: np.ndarray, colour: bool) -> np.ndarray:
    """(channels, 2): the values to show as black and white. Channels share them, which keeps their balance."""
    own = np.array([_range(channel) for channel in np.moveaxis(sample, 2, 0)])
    if np.isnan(own).all():
        raise UnreadableError("every pixel is marked as having no data")
    low, high = np.nanmin(own), np.nanmax(own)
    scale = next((scale for scale in _FULL_SCALES if scale >= high), math.inf)
    if low >= 0 and (high - low >= 0.6 * scale or high == low) and scale < math.inf:
        low, high = 0, scale  # it fills a usual bit depth, and so looks as its 8-bit copy does
    spans = own[:, 1] - own[:, 0]
    faint = (spans > 0) & (spans < (high - low) / 4) & (not colour)  # as one stain or band often is beside another
    return np.where(faint[:, None], own, (low, high if high > low else low + abs(low)))


def _range(channel: np.ndarray) -> tuple[float, float]:
    """The least and greatest value, apart from hot or dead pixels and from fill values far from all the others."""
    levels = _levels(_median_of_three(_median_of_three(channel).T))
    if len(levels) < 2:
        levels = _levels(channel)
    if not len(levels):
        return math.nan, math.nan
    for _ in range(_FILL_VALUES if len(levels) > 3 * _FILL_VALUES else 0):
        if levels[-1] - levels[-2] > (levels[-2] - levels[0]) / 2:
            levels = levels[:-1]
        elif levels[1] - levels[0] > (levels[-1] - levels[1]) / 2:
            levels = levels[1:]
    margin = (levels[-1] - levels[0]) / 2  # the medians lack the finest detail's extremes
    usual = channel[(channel >= levels[0] - margin) & (channel <= levels[-1] + margin)]
    return usual.min(), usual.max()


def _levels(values: np.ndarray) -> np.ndarray:
    return np.unique(values[~np.isnan(values)])


def _median_of_three(values: np.ndarray) -> np.ndarray:
    """Of each row with its neighbours."""
    above, middle, below = values[:-2], values[1:-1], values[2:]
    return np.maximum(np.minimum(above, middle), np.minimum(np.maximum(above, middle), below))

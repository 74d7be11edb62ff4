"""A region network with its backbone, as one torch module from an image's pixels to its scores, ready for tracing."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from mmil.features.backbones.backbone import library_model
from mmil.features.backbones.extractor import BackboneExtractor
from mmil.features.backbones.normalisation import unrecorded_normalisation
from mmil.features.backbones.settings import locate_again
from mmil.models.mil_network.inputs import summary
from mmil.models.mil_network.model import MilNetwork
from mmil.models.novelty import NEIGHBOURS

_OCTAVES, _STEPS = 5, 100  # of the table of input sizes: each way from a square, and in each octave of width / height


class _Bicubic(torch.autograd.Function):
    """Pillow's bicubic filter, on (1, 3, H, W)."""

    @staticmethod
    def forward(_: Any, pixels: Tensor, shape: Tensor) -> Tensor:
        return nn.functional.interpolate(pixels, shape[2:].tolist(), mode="bicubic", antialias=True)

    @staticmethod
    def symbolic(graph: Any, pixels: Any, shape: Any) -> Any:
        from torch.onnx.symbolic_helper import _optional_input_placeholder_tensor as absent

        filter_ = {"mode_s": "cubic", "cubic_coeff_a_f": -0.5, "antialias_i": 1, "exclude_outside_i": 1}
        resized = graph.op("Resize", pixels, absent(graph), absent(graph), shape, **filter_)
        return resized.setType(pixels.type().with_sizes([1, 3, None, None]))


class _InOneBlock(TorchFunctionMode):
    """The network splits instances to stay in the cache, and a trace would fix their number."""

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return args[:1] if func is Tensor.split else func(*args, **kwargs or {})


class PixelsToScores(nn.Module):
    """(H, W, 3) uint8 to scores (C,), heat maps (C, h, w) and, if the model has it, the image's novelty."""

    def __init__(self, model: MilNetwork) -> None:
        super().__init__()
        self.model, settings = model, model.recipe["extract"]
        found = locate_again(settings)
        self.backbone, self.network = library_model(found, settings), model.network
        self.backbone_weights = self.backbone.module  # as a submodule, which tracing needs
        tuned = {name: torch.from_numpy(values) for name, values in model.header.group("backbone").items()}
        self.backbone_weights.load_state_dict(tuned, strict=False)
        constants = settings.get("normalisation") or unrecorded_normalisation(found)
        self.mean, self.std = (255 * torch.tensor(constants[name])[:, None, None] for name in ("mean", "std"))
        extractor, steps = BackboneExtractor(settings, model.hardware, {}), range(-_OCTAVES * _STEPS, _OCTAVES * _STEPS)
        self.sizes = torch.tensor([extractor.input((round(2 ** (20 + (i + 0.5) / _STEPS)), 2**20))[0] for i in steps])
        self.tiles, self.side = settings["tiles"], settings["size"]
        with torch.no_grad():
            tokens, _ = self.backbone(torch.zeros(1, 3, self.side, self.side))
        self.cells = tokens.shape[1] if tokens.ndim == 4 else self.backbone.grid_shape(self.side, self.side)[0]

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        grid, vector = self._tokens(self._resized(image))
        tokens, network, settings = grid.flatten(0, 1), self.network, self.model.settings
        features = {"regions": tokens, "image": torch.cat(summary(tokens, vector))[None]}
        with _InOneBlock():
            inputs = network.standardised(features)
            regions = inputs["regions"]
            if network.pooling == "none":
                inputs = network.standardised(features | {"regions": tokens.mean(dim=0, keepdim=True)})
        logits = network.mix @ network([inputs]).mean(dim=(1, 3))
        evidence = network.branches["regions"]([regions], None).scores[:, :, 0].mean(dim=0)
        if settings["exclusive"]:
            evidence = evidence - evidence.mean(dim=0, keepdim=True)
        classes = torch.tensor([c for c in range(len(logits)) if c != settings.get("negative_class")])
        scores = logits.softmax(dim=0) if settings["exclusive"] else logits.sigmoid()
        heat = _heat(evidence[classes]).reshape(len(classes), grid.shape[0], grid.shape[1])
        return scores[classes], heat, *self._novelty(tokens, vector)

    def _resized(self, image: Tensor) -> Tensor:
        """As Pillow does it: across, then down, in whole grey levels."""
        height, width = torch._shape_as_tensor(image)[:2].unbind()
        step = (_STEPS * (_OCTAVES + (width.float() / height.float()).log2())).long().clamp(0, len(self.sizes) - 1)
        pixels, (new_width, new_height) = image.permute(2, 0, 1)[None].float(), self.sizes[step[None]][0].unbind()
        for rows in (height, new_height):
            shape = torch.cat([torch.tensor([1, 3]), rows[None], new_width[None]])
            pixels = _Bicubic.apply(pixels, shape).round().clamp(0, 255)
        return (pixels[0] - self.mean) / self.std

    def _tokens(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The grid (h, w, D) over all tiles, and the mean of their vectors (1, D)."""
        tiles, height, width = self.tiles, pixels.shape[1] // self.tiles, pixels.shape[2] // self.tiles
        batch = pixels.reshape(3, tiles, height, tiles, width).permute(1, 3, 0, 2, 4)
        tokens, vectors = self.backbone(batch.reshape(tiles * tiles, 3, height, width))
        if tokens.ndim == 4:
            rows, columns = tokens.shape[1], tokens.shape[2]
        else:
            rows, columns = height * self.cells // self.side, width * self.cells // self.side
            tokens = tokens[:, tokens.shape[1] - rows * columns :]
        grid = tokens.reshape(tiles, tiles, rows, columns, -1).transpose(1, 2)
        return grid.reshape(tiles * rows, tiles * columns, -1), vectors.mean(dim=0, keepdim=True)

    def _novelty(self, tokens: Tensor, vector: Tensor) -> list[Tensor]:
        if not (novelty := self.model.novelty):
            return []
        mean, scale, references = (torch.tensor(v).float() for v in (novelty.mean, novelty.scale, novelty.references))
        x = torch.cat([nn.functional.normalize(part) for part in (vector, tokens.mean(dim=0, keepdim=True))], dim=1)
        distances = ((x - mean) * scale - references).square().sum(dim=1).sqrt()
        return [distances.topk(min(NEIGHBOURS, len(references)), largest=False)[0].mean() / float(novelty.threshold)]


def _heat(evidence: Tensor) -> Tensor:
    """(C, n), as `objects.heat.heat_maps` has it for tokens: from 0 at the median to 1 at the best."""
    ranked, count = evidence.sort(dim=1)[0], torch._shape_as_tensor(evidence)[1:]
    median = ranked.index_select(1, torch.cat([(count - 1) // 2, count // 2])).mean(dim=1, keepdim=True)
    return ((evidence - median) / (ranked[:, -1:] - median).clamp(min=1e-9)).clamp(0, 1).square()

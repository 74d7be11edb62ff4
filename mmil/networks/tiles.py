"""Score bags of vectors, of any sizes, many at once, and each exactly as it would be scored alone.

The rounding of a matrix product depends on its shape. So instances pass through the layers in tiles of one shape, the
last one padded, and bags are pooled in float64, whose differences vanish in the rounding to float32.
"""

import numpy as np
import torch

from mmil.compute.libraries import single_threaded_libraries
from mmil.compute.ragged import of_equal_size
from mmil.networks.network import Network
from mmil.networks.pooling import Scored

_TILE = 384  # instances: a multiple of the widths in which BLAS kernels work, so that none lies at a ragged edge


@single_threaded_libraries()
@torch.inference_mode()
def scores_in_tiles(
    network: Network, features: np.ndarray, sizes: np.ndarray, regions: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """As `Network.scores`, for a network of one branch. features: (N, D), bag after bag.  sizes: (B,)."""
    branch, tiles = network.branches["regions"], []
    for start in range(0, len(features), _TILE):
        tile = branch.standardised(torch.from_numpy(features[start : start + _TILE]))
        if len(tile) < _TILE:
            tile = torch.nn.functional.pad(tile, (0, 0, 0, _TILE - len(tile)))
        tiles.append(branch.layers(tile))
    outputs = torch.cat(tiles, dim=-1).double()  # (1 or 2, members, classes, N and the padding)
    logits = np.empty((len(sizes), outputs.shape[2]), np.float32)
    each = np.empty((len(outputs), len(features) * regions, outputs.shape[2]), np.float32)
    for bags, rows in of_equal_size(sizes):
        scores, *attention = outputs[..., rows]  # each (members, classes, b, n)
        scored = Scored(scores * branch.spec["gain"], None, *attention)
        logits[bags] = (network.mix * network.pooled({"regions": scored})[0].mean(dim=0)).T.cpu()
        if regions:
            both = torch.stack([scored.scores, *(values.softmax(dim=-1) for values in attention)])
            each[:, rows] = both.mean(dim=1).permute(0, 2, 3, 1).cpu()
    return logits, each[0], each[1] if len(each) > 1 else None

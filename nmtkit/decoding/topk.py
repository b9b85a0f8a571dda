"""`torch.topk` for long rows on a CPU, where it can cost more than the output layer that feeds it."""

import torch
from torch import Tensor

BLOCK = 64


def top_k(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """The k greatest of each row and their columns. They lie in the k blocks with the greatest maxima."""
    rows, columns = scores.shape
    blocks = columns // BLOCK
    if blocks <= 2 * k or not scores.is_cpu:
        return scores.topk(k)
    best_blocks = scores[:, : blocks * BLOCK].unflatten(1, (blocks, BLOCK)).amax(dim=2).topk(k, sorted=False).indices
    in_best_blocks = (best_blocks[..., None] * BLOCK + torch.arange(BLOCK)).flatten(1)
    candidates = torch.cat([in_best_blocks, torch.arange(blocks * BLOCK, columns).expand(rows, -1)], dim=1)
    best, places = scores.gather(1, candidates).topk(k)
    return best, candidates.gather(1, places)

"""The output layer, cross-entropy and their gradients in one pass over chunks of tokens.

The scores of all tokens against the whole vocabulary are the largest thing in a step. Here they never exist at once.
"""

from typing import Any

import torch
from torch import Tensor

CHUNK_TOKENS = {"cpu": 256, "cuda": 8192}


def chunked_cross_entropy(
    features: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, smoothing: Tensor, chunk: int | None = None
) -> Tensor:
    """`cross_entropy(features @ weight.T + bias, targets)`, summed: features [M, D], weight [V, D], targets [M].

    `smoothing` [V] is the probability that label smoothing moves from the target to each token.
    """
    return _ChunkedCrossEntropy.apply(
        features, weight, bias, targets, smoothing, chunk or CHUNK_TOKENS[features.device.type]
    )


class _ChunkedCrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, features: Tensor, weight: Tensor, bias: Tensor, targets: Tensor, smoothing: Tensor, chunk: int
    ) -> Tensor:
        loss, kept = smoothing.new_zeros(()), 1 - smoothing.sum()
        d_features, d_weight, d_bias = torch.empty_like(features), torch.zeros_like(weight), torch.zeros_like(bias)
        for inputs, wanted, d_inputs in zip(
            features.split(chunk), targets[:, None].split(chunk), d_features.split(chunk), strict=True
        ):
            scores = torch.addmm(bias, inputs, weight.T).to(smoothing.dtype)  # [chunk, V]
            probabilities = scores.softmax(dim=1)
            # Read off the likeliest token, which saves a second pass of exponentials.
            log_partition = scores.amax(dim=1) - probabilities.amax(dim=1).log()
            loss += log_partition.sum() - kept * scores.gather(1, wanted).sum() - scores.sum(dim=0) @ smoothing
            # The gradient at the scores: the predicted distribution minus the wanted one.
            d_scores = probabilities.sub_(smoothing).scatter_add_(1, wanted, -kept.expand(wanted.shape))
            d_scores = d_scores.to(features.dtype)
            torch.mm(d_scores, weight, out=d_inputs)
            d_weight.addmm_(d_scores.T, inputs)
            d_bias += d_scores.sum(dim=0)
        ctx.save_for_backward(d_features, d_weight, d_bias)
        return loss

    @staticmethod
    def backward(ctx: Any, d_loss: Tensor) -> tuple[Tensor | None, ...]:
        return *(gradient * d_loss for gradient in ctx.saved_tensors), None, None, None

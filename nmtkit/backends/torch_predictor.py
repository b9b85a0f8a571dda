"""The torch back end. It serves GPUs, bf16, and any model that has no graphs."""

from typing import Any

import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from nmtkit.backends.speedups import apply_speedups, ready_to_run, replicate
from nmtkit.decoding.log_probs import Floats, Indices, LogProbs
from nmtkit.decoding.predictor import Grid, Memory, SourceBatch, State, Step, select_rows
from nmtkit.models.convolutional import NormalizedLinear
from nmtkit.models.seq2seq import Seq2Seq


class TorchLogProbs(LogProbs):
    xp = torch

    def to_device(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(self.values.device)

    def to_host(self, array: Tensor) -> NDArray[Any]:
        return array.numpy(force=True)

    def kth_greatest(self, k: int) -> Tensor:
        return self.values.topk(k).values[:, -1:]


class TorchPredictor:
    shortlist = None

    @torch.no_grad()
    def __init__(self, network: Seq2Seq, dtype: torch.dtype = torch.float32) -> None:
        """`network` is left alone. On a CPU in fp32, its weights are shared."""
        replica = replicate(network)
        for name, module in network.decoder.named_modules():
            if isinstance(module, NormalizedLinear):  # It would normalise its weights again at every step.
                replica.decoder.set_submodule(name, _fixed(module))
        self.network = apply_speedups(ready_to_run(replica, dtype))
        self.width = network.config.width
        self.aligns = network.config.aligns

    @torch.no_grad()
    def encode(self, source: SourceBatch, shortlist: Indices | None = None) -> tuple[Memory, State]:
        return self.network.encode(SourceBatch(*map(self._to_device, source)))

    @torch.no_grad()
    def decode_step(
        self, tokens: Indices, memory: Memory, state: State, parents: Indices, grid: Grid, softmax: bool = True
    ) -> Step:
        state = select_rows(state, self._to_device(parents))
        grid = Grid(*map(self._to_device, grid))
        features, state, weights = self.network.decode(self._to_device(tokens)[:, None], memory, state, grid)
        log_probs = TorchLogProbs(self.network.log_probs(features[:, 0]))
        attention = weights[:, 0].float().numpy(force=True) if weights is not None and self.aligns else None
        return Step(log_probs, state, attention)

    @torch.no_grad()
    def sentence_vectors(self, source: SourceBatch) -> Floats:
        bridged = self.network.run_encoder(SourceBatch(*map(self._to_device, source)))
        return self.network.summarize(bridged).float().numpy(force=True)

    def _to_device(self, array: NDArray[Any]) -> Tensor:
        return torch.from_numpy(array).to(self.network.output_bias.device)


def _fixed(module: NormalizedLinear) -> nn.Linear:
    fixed = nn.Linear(1, 1, device="meta")
    fixed.weight = nn.Parameter(module.weight, requires_grad=False)
    fixed.bias = module.bias
    return fixed

"""Dropout that belongs to the calling thread, so that workers share a model and a run can be repeated exactly."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor

_noise: ContextVar[tuple[float, torch.Generator] | None] = ContextVar("noise", default=None)


@contextmanager
def dropping(rate: float, seed: int, device: torch.device) -> Iterator[None]:
    """Turn `dropout` on, in this thread. Elsewhere it does nothing, so a model has no training mode."""
    token = _noise.set((rate, torch.Generator(device).manual_seed(seed)) if rate else None)
    try:
        yield
    finally:
        _noise.reset(token)


def dropout(values: Tensor) -> Tensor:
    if (noise := _noise.get()) is None:
        return values
    rate, generator = noise
    # Each 64-bit draw decides four values, which is several times faster than torch's own dropout on a CPU.
    draws = torch.empty(-(-values.numel() // 4), dtype=torch.int64, device=values.device)
    uniform = draws.random_(-(2**63), None, generator=generator).view(torch.int16)[: values.numel()]
    keep = (uniform >= int(rate * 2**16) - 2**15).view(values.shape)
    return values * keep.to(values.dtype).div_(1 - rate)

"""Several predictors as one."""

from collections.abc import Sequence

import torch
from torch import Tensor

from nmtkit.decoding.predictor import Memory, Predictor, SourceBatch, State, Step


class Ensemble:
    """It averages the members' probabilities. Members share vocabularies, and may differ in all else."""

    def __init__(self, members: Sequence[Predictor]) -> None:
        self.members = members

    def encode(self, source: SourceBatch) -> tuple[Memory, State]:
        memories, states = zip(*(member.encode(source) for member in self.members), strict=True)
        return list(memories), list(states)

    def decode_step(self, tokens: Tensor, memory: Memory, state: State, sentence_index: Tensor | None = None) -> Step:
        steps = [
            member.decode_step(tokens, own_memory, own_state, sentence_index)
            for member, own_memory, own_state in zip(self.members, memory, state, strict=True)
        ]
        # This is faster than logsumexp. It underflows below e^-85, so no token scores less than that.
        probabilities = steps[0].log_probs.exp()
        for step in steps[1:]:
            probabilities += step.log_probs.exp()
        log_probs = probabilities.div_(len(steps)).clamp_(min=1e-37).log_()
        weights = [step.attention for step in steps if step.attention is not None]
        attention = torch.stack(weights).mean(dim=0) if weights else None
        return Step(log_probs, [step.state for step in steps], attention)

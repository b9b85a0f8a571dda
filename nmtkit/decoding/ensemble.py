"""Several predictors as one."""

from collections.abc import Sequence

import torch
from torch import Tensor

from nmtkit.decoding.predictor import Memory, Predictor, State, Step


class Ensemble:
    """The mean of the members' probabilities. Members share vocabularies, and may differ in all else."""

    def __init__(self, members: Sequence[Predictor]) -> None:
        self.members = members

    def start(self, source: Tensor) -> tuple[Memory, State]:
        memories, states = zip(*(member.start(source) for member in self.members), strict=True)
        return list(memories), list(states)

    def advance(self, tokens: Tensor, memory: Memory, state: State, owners: Tensor | None = None) -> Step:
        members = zip(self.members, memory, state, strict=True)
        steps = [member.advance(tokens, own_memory, own_state, owners) for member, own_memory, own_state in members]
        # Faster than logsumexp. It underflows below e^-85, so a token that every member puts there gets that score.
        probabilities = steps[0].log_probs.exp()
        for step in steps[1:]:
            probabilities += step.log_probs.exp()
        mean = probabilities.div_(len(steps)).clamp_(min=1e-37)
        weights = [step.attention for step in steps if step.attention is not None]
        return Step(mean.log_(), [step.state for step in steps], torch.stack(weights).mean(dim=0) if weights else None)

"""Several predictors as one."""

from collections.abc import Sequence

import numpy as np

from nmtkit.decoding.log_probs import Array, Indices
from nmtkit.decoding.predictor import Grid, Memory, Predictor, SourceBatch, State, Step


class Ensemble:
    """It averages the members' probabilities. Members share vocabularies, and may differ in all else."""

    def __init__(self, members: Sequence[Predictor]) -> None:
        self.members = members

    def encode(self, source: SourceBatch, shortlist: Indices | None = None) -> tuple[Memory, State]:
        memories, states = zip(*(member.encode(source, shortlist) for member in self.members), strict=True)
        return list(memories), list(states)

    def decode_step(
        self, tokens: Indices, memory: Memory, state: State, parents: Indices, grid: Grid, softmax: bool = True
    ) -> Step:
        steps = [
            member.decode_step(tokens, own_memory, own_state, parents, grid)
            for member, own_memory, own_state in zip(self.members, memory, state, strict=True)
        ]
        # This is faster than logsumexp. It underflows below e^-85, so no token scores less than that.
        first = steps[0].log_probs
        probabilities: Array = sum(first.xp.exp(step.log_probs.values) for step in steps) / len(steps)
        log_probs = first.with_values(first.xp.log(probabilities.clip(min=1e-37)))
        weights = [step.attention for step in steps if step.attention is not None]
        return Step(log_probs, [step.state for step in steps], np.mean(weights, axis=0) if weights else None)

"""The encoder's vector for a sentence."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import NDArray

from nmtkit.inference.engine import Engine, Source
from nmtkit.text.pipeline import Sentence

BATCH_SENTENCES = 128


def sentence_vectors(engine: Engine, lines: Sequence[Source]) -> NDArray[np.float32]:
    """[lines, width]. An ensemble's members' vectors stand side by side."""
    sources = list(map(engine.read, lines))

    @torch.inference_mode()
    def embed_batch(batch: list[Sentence]) -> list[NDArray[np.float32]]:
        source = engine.encoder_input(batch)
        vectors = torch.cat([member.sentence_vectors(source) for member in engine.members], dim=1)
        return list(vectors.float().cpu().numpy())

    vectors = engine.in_batches(embed_batch, sources, [len(source.ids) for source in sources], BATCH_SENTENCES)
    return np.array(vectors, np.float32).reshape(len(lines), sum(member.config.width for member in engine.members))

"""From what a user asks of the search to what it needs."""

import math

from nmtkit.config.options import SearchOptions
from nmtkit.decoding.beam_search import Search, default_margin
from nmtkit.text.processor import Side
from nmtkit.text.vocabulary import END, PAD, SLOTS, START, UNKNOWN

LENGTH_OFFSETS = {"plain": 0, "gnmt": 5}


def search_for(options: SearchOptions, nbest: int, target: Side) -> Search:
    beam, nbest = (1, 1) if options.sample else (max(options.beam, nbest), nbest)
    slots = [target.vocabulary.ids[token] for token in SLOTS if token in target.vocabulary.ids]
    return Search(
        beam=beam,
        nbest=nbest,
        length_penalty=options.length_penalty,
        length_offset=LENGTH_OFFSETS[options.length_form],
        coverage_penalty=options.coverage_penalty,
        margin=default_margin(beam) if options.prune is None else options.prune or math.inf,
        reserved=[*slots, UNKNOWN] if target.bpe else [],  # subwords can spell all but placeholders
        banned=[PAD, START],
        banned_first=[END, *target.invisible_ids],  # a line with text never gets a blank translation
    )

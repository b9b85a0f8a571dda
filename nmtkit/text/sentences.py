"""Cutting a line that is longer than anything the model was trained on."""

from nmtkit.text.codec import Side

_SENTENCE_ENDS = (".", "!", "?", "…", "。", "！", "？", "؟", "।")
_CLOSERS = "\"'’”»)]"


def encode_in_parts(line: str, side: Side, limit: int) -> list[list[int]]:
    """The line's ids: in one part if they fit `limit`, or else by sentences, cut again where those do not fit."""
    ids = side.encode(line)
    if len(ids) <= limit:
        return [ids] if ids else []
    parts: list[list[int]] = []
    ended = True
    for word in side.tokenizer.words(line):
        word_ids = side.encode_word(word)
        bare = word.rstrip(_CLOSERS)
        if not parts or (ended and bare and not word[0].islower()) or len(parts[-1]) + len(word_ids) > limit:
            parts.append([])
        parts[-1] += word_ids
        if bare:
            # Moses leaves the full stop on an abbreviation.
            abbreviation = bare.endswith(".") and side.tokenizer.tokens(bare)[-1][-2:-1].isalpha()
            ended = bare.endswith(_SENTENCE_ENDS) and not abbreviation
    return [part[start : start + limit] for part in parts for start in range(0, len(part), limit)]

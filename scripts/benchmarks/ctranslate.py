"""CTranslate2 as a command, from raw text to raw text, with OpenNMT's C++ tokeniser. The peers' Python runs it.

ctranslate.py learn MERGES FILE...                      write transformer.codes
ctranslate.py tokenize < TEXT
ctranslate.py translate BEAM BATCH_TOKENS CORES < TEXT  also print the seconds that the loaded model took
"""

import sys
import time

import pyonmttok

CODES, MODEL = "transformer.codes", "transformer.int8"


def tokenizer(codes: str | None = CODES) -> pyonmttok.Tokenizer:
    return pyonmttok.Tokenizer("aggressive", joiner_annotate=True, bpe_model_path=codes)


def learn(merges: str, *files: str) -> None:
    learner = pyonmttok.BPELearner(tokenizer(None), symbols=int(merges))
    for file in files:
        learner.ingest_file(file)
    learner.learn(CODES)


def tokenize() -> None:
    sys.stdout.writelines(" ".join(tokens) + "\n" for tokens in tokenizer().tokenize_batch(list(sys.stdin))[0])


def translate(beam: str, batch_tokens: str, cores: str) -> None:
    # Its converters import these if they can, which would slow its start.
    sys.modules.update(torch=None, transformers=None)
    import ctranslate2

    text = tokenizer()
    translator = ctranslate2.Translator(MODEL, compute_type="int8", inter_threads=int(cores), intra_threads=1)
    lines = list(sys.stdin)
    started = time.perf_counter()
    sources = text.tokenize_batch(lines)[0]
    limit = 2 * max(map(len, sources)) + 10
    results = translator.translate_batch(
        sources, beam_size=int(beam), max_batch_size=int(batch_tokens), batch_type="tokens", max_decoding_length=limit
    )
    translations = [text.detokenize(result.hypotheses[0]) for result in results]
    print(time.perf_counter() - started, file=sys.stderr)
    print(*translations, sep="\n")


if __name__ == "__main__":
    {"learn": learn, "tokenize": tokenize, "translate": translate}[sys.argv[1]](*sys.argv[2:])

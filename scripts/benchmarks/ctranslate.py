"""CTranslate2 as a command, from raw text to raw text, with OpenNMT's C++ tokeniser. The peers' Python runs it.

ctranslate.py learn MERGES FILE...                            write transformer.codes
ctranslate.py tokenize < TEXT
ctranslate.py convert WEIGHTS MODEL [VOCABULARY_MAP]          write an int8 model, from what transformer.py saved
ctranslate.py translate MODEL BEAM BATCH_TOKENS CORES < TEXT  also print the seconds that the loaded model took
"""

import shutil
import sys
import time
from pathlib import Path

import pyonmttok

CODES = "transformer.codes"


def tokenizer(codes: str | None = CODES) -> pyonmttok.Tokenizer:
    return pyonmttok.Tokenizer("aggressive", joiner_annotate=True, bpe_model_path=codes)


def learn(merges: str, *files: str) -> None:
    learner = pyonmttok.BPELearner(tokenizer(None), symbols=int(merges))
    for file in files:
        learner.ingest_file(file)
    learner.learn(CODES)


def tokenize() -> None:
    sys.stdout.writelines(" ".join(tokens) + "\n" for tokens in tokenizer().tokenize_batch(list(sys.stdin))[0])


def convert(weights: str, model: str, vocabulary_map: str | None = None) -> None:
    import ctranslate2
    import numpy as np

    arrays = dict(np.load(weights))
    spec = ctranslate2.specs.TransformerSpec.from_config(*arrays.pop("shape").tolist())
    spec.register_source_vocabulary(arrays.pop("source").tolist())
    spec.register_target_vocabulary(arrays.pop("target").tolist())
    spec.config.add_source_eos = True
    spec.encoder.embeddings[0].weight = arrays.pop("source_embeddings")
    spec.decoder.embeddings.weight = spec.decoder.projection.weight = arrays.pop("target_embeddings")
    spec.decoder.projection.bias = arrays.pop("output_bias")
    renamed = {"norm.weight": "norm.gamma", "norm.bias": "norm.beta", "positions": "position_encodings.encodings"}
    for name, array in arrays.items():
        for ours, theirs in renamed.items():
            name = name.replace(ours, theirs)
        *path, last = name.split(".")
        owner = spec
        for key in path:
            owner = owner[int(key)] if key.isdigit() else getattr(owner, key)
        setattr(owner, last, array)
    if vocabulary_map:
        spec.register_vocabulary_mapping(vocabulary_map)
    spec.validate()
    spec.optimize("int8")
    shutil.rmtree(model, ignore_errors=True)
    Path(model).mkdir()
    spec.save(model)


def translate(model: str, beam: str, batch_tokens: str, cores: str) -> None:
    # Its converters import these if they can, which would slow its start.
    sys.modules.update(torch=None, transformers=None)
    import ctranslate2

    text = tokenizer()
    translator = ctranslate2.Translator(model, compute_type="int8", inter_threads=int(cores), intra_threads=1)
    lines = list(sys.stdin)
    started = time.perf_counter()
    sources = text.tokenize_batch(lines)[0]
    limit = 2 * max(map(len, sources)) + 10
    results = translator.translate_batch(
        sources,
        beam_size=int(beam),
        max_batch_size=int(batch_tokens),
        batch_type="tokens",
        max_decoding_length=limit,
        use_vmap=Path(model, "vmap.txt").exists(),
    )
    translations = [text.detokenize(result.hypotheses[0]) for result in results]
    print(time.perf_counter() - started, file=sys.stderr)
    print(*translations, sep="\n")


if __name__ == "__main__":
    {"learn": learn, "tokenize": tokenize, "convert": convert, "translate": translate}[sys.argv[1]](*sys.argv[2:])

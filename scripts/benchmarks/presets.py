"""Each paper's preset beside the same network in a peer, or the nearest that a peer has."""

import json
from collections.abc import Iterator
from pathlib import Path

from benchmarks.peers import BATCH_TOKENS, Fairseq, OpenNmt, Text
from benchmarks.shell import CORES, run

STEPS = 30
TURNS = 2  # Each side counts at its best, since a shared machine's speed drifts.
LSTM = "--arch lstm --encoder-layers 2 --decoder-layers 2"
NETWORKS = {
    "sutskever-small": (
        Fairseq,
        256,
        f"{LSTM} --encoder-hidden-size 256 --decoder-hidden-size 256 --decoder-attention 0",
    ),
    # OpenNMT-py cannot search without attention. Dot attention costs less than the summary at every step and maxout.
    "cho": (OpenNmt, 256, "-encoder_type rnn -rnn_type GRU -layers 1 -global_attention dot -input_feed 1"),
    "bahdanau": (OpenNmt, 192, "-encoder_type brnn -rnn_type GRU -layers 1 -global_attention mlp -input_feed 1"),
    "luong": (OpenNmt, 192, "-encoder_type rnn -layers 2 -global_attention general -input_feed 1"),
    "convs2s": (Fairseq, 160, "--arch fconv --encoder-layers '[(160, 3)] * 4' --decoder-layers '[(160, 3)] * 3'"),
}
STEP_BY_STEP = {
    "as it is": "",
    "with peepholes": "--set model.encoder_cell=peephole --set model.decoder_cell=peephole",
    "with scheduled sampling": "--set training.teacher_forcing=linear",
    "free running": "--set training.teacher_forcing=never",
}


def compare_presets(text: Text, models: Path) -> Iterator[str]:
    """`models` is what scripts/papers wrote. A peer's model is untrained, so it is held to the mean length."""
    lines = Path(f"train.bpe.{text.target}").read_text("utf-8").splitlines()
    length, source = round(sum(len(line.split()) for line in lines) / len(lines)), f"test.{text.source}"
    # A single validation line, since only the steps are timed.
    sides = " ".join(f"<(head -n 1 val.{side})" for side in (text.source, text.target))
    training = f"train.{text.source} train.{text.target}"
    run(f"nmtkit preprocess --train {training} --valid {sides} --out preset.prepared --force")
    yield "| preset | peer | tokens/s | with a full softmax | peer's | faster by | test set | peer's | faster by |"
    yield "|---" * 9 + "|"
    for preset, (kind, width, network) in NETWORKS.items():
        peer = kind(text)
        turns = [
            (
                _speed(preset, ""),
                _speed(preset, "--set training.softmax_sample=null"),
                peer.tokens_per_second(run(peer.train_network("preset", width, network, STEPS)).log),
            )
            for _ in range(TURNS)
        ]
        ours, full, theirs = map(max, zip(*turns, strict=True))
        ratios = f"{ours / theirs:.1f}×; {full / theirs:.1f}×"
        their_seconds = run(
            peer.translate(peer.last_checkpoint("preset", STEPS) + peer.fixed_length(length), source, "output", CORES)
        ).seconds
        model = models / ("reversed1" if preset == "sutskever-small" else preset)
        seconds = run(f"nmtkit translate --model {model} < {source} > output").seconds
        yield (
            f"| `{preset}` | {peer.name} | {ours:,.0f} | {full:,.0f} | {theirs:,.0f} | {ratios} | "
            f"{seconds:.1f} s | {their_seconds:.1f} s | {their_seconds / seconds:.1f}× |"
        )
    yield from ("", "| `sutskever-small` | tokens a second |", "|---|---|")
    yield from (f"| {name} | {_speed('sutskever-small', options):,.0f} |" for name, options in STEP_BY_STEP.items())


def _speed(preset: str, options: str) -> float:
    same = f"--set training.batch_size={BATCH_TOKENS} --set training.dropout_ramp_epochs=0"
    run(f"nmtkit train --data preset.prepared --out shape --force --preset {preset} --steps {STEPS} {same} {options}")
    record = json.loads(Path("shape/member-1.json").read_text())
    return record["target_tokens"] / record["step_seconds"]

"""The commands that drive each peer, with the best settings that we found. docs/performance.md says what was tried."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from pathlib import Path

from benchmarks.shell import CORES, side_by_side

BATCH_TOKENS = 2048
PADDING = 1.08  # A batch is this many times as large as its real tokens.


@dataclass(frozen=True)
class Text:
    """The text pipeline that the peers' manuals give: sacremoses and subword-nmt."""

    source: str
    target: str

    def prepare(self, stem: str, merges: int) -> str:
        """From STEM.LANGUAGE, write STEM.codes and STEM.bpe.LANGUAGE, on all cores."""
        sides, each = (self.source, self.target), max(1, CORES // 2)
        tokenise = (
            f"sacremoses -q -j {each} -l {side} tokenize -x < {stem}.{side} > {stem}.tok.{side}" for side in sides
        )
        segment = (
            f"subword-nmt apply-bpe --num-workers {each} -c {stem}.codes -i {stem}.tok.{side} -o {stem}.bpe.{side}"
            for side in sides
        )
        return (
            f"{side_by_side(*tokenise)}; cat {stem}.tok.{self.source} {stem}.tok.{self.target} > {stem}.tok; "
            f"subword-nmt learn-bpe --num-workers {CORES} -s {merges} -i {stem}.tok -o {stem}.codes; "
            f"{side_by_side(*segment)}"
        )

    def encode(self, language: str) -> str:
        return f"sacremoses -q -l {language} tokenize -x | subword-nmt apply-bpe -c train.codes"

    def decode(self) -> str:
        return f"sed -E 's/@@( |$)//g' | sacremoses -q -l {self.target} detokenize -x"


class Peer(ABC):
    name: str
    speed_pattern: str  # target tokens a second, in its log

    def __init__(self, text: Text) -> None:
        self.text = text
        self.source, self.target = f"train.bpe.{text.source}", f"train.bpe.{text.target}"

    def prepare(self) -> str:
        return "true"

    @abstractmethod
    def train_same_shape(self, width: int, batch_tokens: int, steps: int) -> str:
        """A network like nmtkit's default: two bidirectional layers, two decoder layers, attention, tied output."""

    @abstractmethod
    def search(self, model: str, threads: int) -> str:
        """Subwords in, subwords out, with a beam of 5."""

    def tokens_per_second(self, log: str) -> float:
        """Its own figure for the later steps, which leaves out its start-up."""
        return float(re.findall(self.speed_pattern, log)[-1])

    def translate(self, model: str, source: str, output: str, processes: int) -> str:
        """From raw text to raw text, with the cores shared out among `processes` that take a part of it each."""
        pipeline = (
            f"{self.text.encode(self.text.source)} | {self.search(model, CORES // processes)} | {self.text.decode()}"
        )
        parts = [f"{output}.{number}" for number in range(1, processes + 1)]
        jobs = (
            f"split -n l/{number}/{processes} {source} | {pipeline} > {part}" for number, part in enumerate(parts, 1)
        )
        return f"{side_by_side(*jobs)}; cat {' '.join(parts)} > {output}"


class Rival(Peer):
    """A peer that is fast enough on a CPU to train a good model within the benchmark."""

    @abstractmethod
    def train(self, steps: int, seed: int) -> str:
        """Its best network for the time, with the schedule fitted to `steps`. Its log gives its speed."""

    @abstractmethod
    def checkpoints(self) -> list[Path]:
        """What `train` saved, in any order."""

    @abstractmethod
    def forced(self, model: str, stem: str, threads: int) -> str:
        """Score the subword pairs in STEM.LANGUAGE."""

    @abstractmethod
    def train_network(self, folder: str, width: int, network: str, steps: int) -> str:
        """A few steps of the network that those options of its own describe."""

    @abstractmethod
    def last_checkpoint(self, folder: str, steps: int) -> str: ...

    @abstractmethod
    def fixed_length(self, tokens: int) -> str:
        """Options for `search`, to follow the model's path."""

    def score(self, model: str, stem: str, processes: int) -> str:
        """Score the raw pairs in STEM.LANGUAGE, with the cores shared out as in `translate`."""
        jobs = []
        for number in range(1, processes + 1):
            part = f"part{number}.{self.text.source}-{self.text.target}"
            encode = (
                f"split -n r/{number}/{processes} {stem}.{side} | {self.text.encode(side)} > {part}.{side}"
                for side in (self.text.source, self.text.target)
            )
            jobs.append(f"{side_by_side(*encode)}; {self.forced(model, part, CORES // processes)}")
        return side_by_side(*jobs)

    def steps_per_epoch(self) -> int:
        lines = Path(self.target).read_text("utf-8").split("\n")
        return round(PADDING * sum(len(line.split()) + 1 for line in lines) / BATCH_TOKENS)


class OpenNmt(Rival):
    name = "OpenNMT-py"
    speed_pattern = r"\d+/\s*(\d+) tok/s"

    def prepare(self) -> str:
        Path("opennmt.yaml").write_text(
            f"data: {{corpus_1: {{path_src: {self.source}, path_tgt: {self.target}}}}}\n"
            "save_data: opennmt.data\nsrc_vocab: opennmt.source.vocab\ntgt_vocab: opennmt.target.vocab\n"
        )
        return "onmt_build_vocab -config opennmt.yaml -n_sample -1 -overwrite"

    def _train(self, folder: str, width: int, batch_tokens: int, steps: int, network: str = "", seed: int = 1) -> str:
        network = network or "-encoder_type brnn -share_decoder_embeddings"
        return (
            f"rm -rf {folder}; OMP_NUM_THREADS={CORES} onmt_train -config opennmt.yaml -save_model {folder}/model "
            f"{network} -decoder_type rnn -hidden_size {width} -word_vec_size {width} "
            "-dropout 0.2 -label_smoothing 0.1 -optim adam -adam_beta2 0.98 "
            f"-learning_rate 0.01 -max_grad_norm 5 -batch_type tokens -normalization tokens "
            f"-batch_size {batch_tokens} -bucket_size 32768 -num_workers 0 -seed {seed} -train_steps {steps}"
        )

    def train(self, steps: int, seed: int) -> str:
        return (
            f"{self._train('opennmt', 256, BATCH_TOKENS, steps, seed=seed)} -layers 1 -global_attention general "
            f"-start_decay_steps {steps * 6 // 10} -decay_steps {steps // 10} -save_checkpoint_steps {steps // 4 + 1} "
            f"-report_every {steps // 2}"
        )

    def train_same_shape(self, width: int, batch_tokens: int, steps: int) -> str:
        return (
            f"{self._train('opennmt.shape', width, batch_tokens, steps)} -layers 2 -global_attention general "
            f"-input_feed 0 -report_every {steps // 2}"
        )

    def train_network(self, folder: str, width: int, network: str, steps: int) -> str:
        return f"{self._train(folder, width, BATCH_TOKENS, steps, network)} -report_every {steps // 2}"

    def last_checkpoint(self, folder: str, steps: int) -> str:
        return f"{folder}/model_step_{steps}.pt"

    def fixed_length(self, tokens: int) -> str:
        return f" -min_length {tokens} -max_length {tokens + 1} -max_length_ratio 0"

    def checkpoints(self) -> list[Path]:
        return list(Path("opennmt").glob("*.pt"))

    def search(self, model: str, threads: int) -> str:
        return (
            f"(part=$BASHPID; cat > in.$part; OMP_NUM_THREADS={threads} onmt_translate -model {model} -beam_size 5 "
            "-batch_size 64 -src in.$part -output out.$part >&2; cat out.$part; rm in.$part out.$part)"
        )

    def forced(self, model: str, stem: str, threads: int) -> str:
        # It scores only while it translates, so the translation is cut to a single step.
        return (
            f"OMP_NUM_THREADS={threads} onmt_translate -model {model} -src {stem}.{self.text.source} -batch_size 128 "
            f"-tgt {stem}.{self.text.target} -beam_size 1 -max_length 1 -output {stem}.out"
        )


class OpenNmtTransformer(OpenNmt):
    name = "OpenNMT-py-Transformer"

    def train(self, steps: int, seed: int) -> str:
        """Where an option comes twice, the later counts."""
        return (
            f"{super().train(steps, seed)} -encoder_type transformer -decoder_type transformer -layers 2 -heads 4 "
            "-hidden_size 128 -word_vec_size 128 -transformer_ff 512 -position_encoding -param_init 0 "
            "-param_init_glorot -self_attn_type scaled-dot -dropout 0.1 -attention_dropout 0 "
            "-decay_method noamwd -learning_rate 0.7 -warmup_steps 500"
        )


class Fairseq(Rival):
    name = "fairseq"
    speed_pattern = r"train_inner.* wps=([\d.]+)"

    def prepare(self) -> str:
        languages = f"-s {self.text.source} -t {self.text.target}"
        texts = "--trainpref train.bpe --validpref train.bpe"  # it wants a validation set even if it never validates
        return f"rm -rf fairseq.data; fairseq-preprocess {languages} {texts} --destdir fairseq.data"

    def _train(self, folder: str, width: int, batch_tokens: int, steps: int, network: str = "", seed: int = 1) -> str:
        network = (
            network
            or f"--arch lstm --encoder-bidirectional --decoder-hidden-size {width} --share-decoder-input-output-embed"
        )
        return (
            f"rm -rf {folder}; OMP_NUM_THREADS={CORES} fairseq-train fairseq.data --cpu --save-dir {folder} "
            f"{network} --encoder-embed-dim {width} "
            f"--decoder-embed-dim {width} --decoder-out-embed-dim {width} "
            "--dropout 0.2 --criterion label_smoothed_cross_entropy "
            "--label-smoothing 0.1 --optimizer adam --adam-betas '(0.9,0.98)' --clip-norm 5 --lr 0.005 "
            f"--lr-scheduler polynomial_decay --warmup-updates {steps // 40} --total-num-update {steps} "
            f"--max-update {steps} --max-tokens {batch_tokens} --num-workers 0 --seed {seed} --disable-validation "
            "--no-epoch-checkpoints --no-last-checkpoints --log-format simple >&2"
        )

    def train(self, steps: int, seed: int) -> str:
        steps = steps // 4 * 4
        return (
            f"{self._train('fairseq', 256, BATCH_TOKENS, steps, seed=seed)} --encoder-hidden-size 256 "
            f"--save-interval-updates {steps // 4} --log-interval {steps // 2}"
        )

    def train_same_shape(self, width: int, batch_tokens: int, steps: int) -> str:
        return (
            f"{self._train('fairseq.shape', width, batch_tokens, steps)} --encoder-layers 2 --decoder-layers 2 "
            f"--encoder-hidden-size {width // 2} --log-interval {steps // 2}"
        )

    def train_network(self, folder: str, width: int, network: str, steps: int) -> str:
        command = self._train(folder, width, BATCH_TOKENS, steps, network)
        return f"{command} --log-interval {steps // 2} --save-interval-updates {steps}"

    def last_checkpoint(self, folder: str, steps: int) -> str:
        return f"{folder}/checkpoint_1_{steps}.pt"

    def fixed_length(self, tokens: int) -> str:
        return f" --min-len {tokens} --max-len-b {tokens}"

    def checkpoints(self) -> list[Path]:
        return list(Path("fairseq").glob("*.pt"))

    def search(self, model: str, threads: int) -> str:
        return (
            f"OMP_NUM_THREADS={threads} fairseq-interactive fairseq.data --cpu --path {model} --beam 5 "
            "--buffer-size 100000 --batch-size 64 | grep '^H-' | cut -f3"
        )

    def forced(self, model: str, stem: str, threads: int) -> str:
        return (
            f"cp {stem}.* fairseq.data; OMP_NUM_THREADS={threads} fairseq-generate fairseq.data --cpu --path {model} "
            f"-s {self.text.source} -t {self.text.target} --dataset-impl raw --gen-subset {stem.partition('.')[0]} "
            f"--score-reference --max-tokens 2048 --num-workers 0 | grep '^H-' | cut -f1,2 > {stem}.out"
        )


class Marian(Peer):
    name = "Marian"
    speed_pattern = r"([\d.]+) words/s"
    model = "marian.shape/model.npz"
    vocabularies = "--vocabs marian.shape/source.yml marian.shape/target.yml"

    def train_same_shape(self, width: int, batch_tokens: int, steps: int) -> str:
        return (
            f"rm -rf marian.shape; mkdir marian.shape; pymarian --model {self.model} {self.vocabularies} --type s2s "
            f"--train-sets {self.source} {self.target} --enc-cell lstm --dec-cell lstm --enc-depth 2 --dec-depth 1 "
            f"--dim-emb {width} --dim-rnn {width} --tied-embeddings --label-smoothing 0.1 --learn-rate 0.005 "
            f"--mini-batch-words {batch_tokens // CORES} --cpu-threads {CORES} --workspace 512 --seed 1 "
            f"--after {steps * CORES}u --disp-freq {steps * CORES // 2}u"
        )

    def search(self, model: str, threads: int) -> str:
        return (
            f"pymarian decode --models {model} {self.vocabularies} --beam-size 5 --normalize 1 --cpu-threads {threads} "
            "--mini-batch 32 --maxi-batch 100 --maxi-batch-sort src --max-length-factor 1.15 --workspace 128 --quiet"
        )


class CTranslate2:
    name = "CTranslate2"
    driver = f"$PEER_PYTHON {Path(__file__).with_name('ctranslate.py')}"
    weights = Path("transformer.npz")
    batch_sizes = 128, 256, 512, 1024  # These count source tokens.
    common_sizes = 256, 1024  # A vocabulary map always allows that many of the commonest tokens.

    def __init__(self, text: Text) -> None:
        self.texts = [f"train.{side}" for side in (text.source, text.target)]
        self.subwords = [f"transformer.{side}" for side in (text.source, text.target)]

    def prepare(self, merges: int) -> str:
        files = zip(self.texts, self.subwords, strict=True)
        tokenize = (f"{self.driver} tokenize < {text} > {subwords}" for text, subwords in files)
        return f"{self.driver} learn {merges} {' '.join(self.texts)}; {side_by_side(*tokenize)}"

    def convert(self, common: int | None = None) -> str:
        """Write the model that has no vocabulary map, or the one whose map is in `transformer.COMMON.vmap`."""
        vocabulary_map = f"transformer.{common}.vmap" if common else ""
        return f"{self.driver} convert {self.weights} transformer.{common or 'all'} {vocabulary_map}"

    def translate(self, beam: int, batch_tokens: int, common: int | None = None) -> str:
        return f"{self.driver} translate transformer.{common or 'all'} {beam} {batch_tokens} {CORES}"

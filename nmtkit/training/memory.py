"""How much memory and disk a run needs. A CPU gives no error to recover from when it runs out, so this looks ahead."""

from typing import NamedTuple

from nmtkit.backends.devices import Hardware
from nmtkit.config.settings import Config
from nmtkit.errors import NmtkitError
from nmtkit.models.seq2seq import Seq2Seq
from nmtkit.training.optimizers import rule_for

PROCESS_BYTES = 400e6  # Python and torch
NUMBERS_PER_UNIT = 40  # kept for the backward pass, for each token, layer and unit of width
USABLE_SHARE = 0.8
MIN_TOKENS = 400  # one long pair


class Needs(NamedTuple):
    """In bytes."""

    weights: int
    state: int  # the weights and the optimiser's memory
    memory: float  # before any batch
    per_token: int  # of a source or a target


def needs_of(network: Seq2Seq, config: Config, hardware: Hardware, workers: int) -> Needs:
    """`network` may be on the meta device."""
    named = {name: weight.to("meta") for name, weight in network.named_parameters()}
    weights = sum(weight.nbytes for weight in named.values())
    rules = (rule_for(name, weight, config.training) for name, weight in named.items())
    state = weights * (1 + (config.training.average_from is not None))
    state += sum(tensor.nbytes for rule in rules for tensor in rule.state.values())
    on_cpu = hardware.device.type == "cpu"
    tables = sum(weight.nbytes for name, weight in named.items() if name.endswith("_embeddings"))
    output = 0 if config.training.softmax_sample else 2 * network.output_weight.nbytes
    gradients = (workers + 1) * (weights - tables * on_cpu + output)  # on a CPU, a table's holds only the rows in use
    saving = 2 * state * on_cpu
    model = config.model
    per_token = (
        4 * NUMBERS_PER_UNIT * max(model.encoder_layers * model.source_width, model.decoder_layers * model.width)
    )
    return Needs(weights, state, PROCESS_BYTES + state + weights / 2 + max(gradients, saving), per_token)


def check_memory(needs: Needs, hardware: Hardware, workers: int) -> None:
    least = needs.memory + workers * MIN_TOKENS * needs.per_token
    if least > hardware.memory:
        raise NmtkitError(
            f"training {needs.weights / 4e6:,.0f}M parameters needs about {least / 1e9:,.1f} GB, and there are "
            f"{hardware.memory / 1e9:,.1f} GB. Lower model.width, the layers, the vocabulary or --threads."
        )


def tokens_that_fit(network: Seq2Seq, config: Config, hardware: Hardware, workers: int) -> int:
    """That one worker can take at once, source and target together. It follows from the machine, not its load."""
    needs = needs_of(network, config, hardware, workers)
    return max(MIN_TOKENS, int((USABLE_SHARE * hardware.memory - needs.memory) / workers / needs.per_token))

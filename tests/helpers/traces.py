"""Most test runs train one of a few shapes of network. Importing this makes a test session trace each only once."""

import hashlib
import os
import pickle
from contextlib import suppress
from pathlib import Path

from nmtkit.backends import export
from nmtkit.errors import NmtkitError
from nmtkit.formats.folders import write_atomically

FOLDER = "NMTKIT_TEST_TRACES"  # conftest.py sets this variable.

_trace_network = export._trace_network


def _cached(network, shortlist):
    shapes = {name: (weight.shape, weight.dtype) for name, weight in network.state_dict().items()}
    key = repr((network.config, network, shapes, shortlist and shortlist.common))
    path = Path(os.environ[FOLDER], hashlib.sha256(key.encode()).hexdigest())
    if path.exists():
        return pickle.loads(path.read_bytes())
    graphs = list(_trace_network(network, shortlist))
    with suppress(NmtkitError):  # A test may have limited the size of files.
        write_atomically(path, pickle.dumps(graphs))
    return graphs


export._trace_network = _cached

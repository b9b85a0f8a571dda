"""Arrays too large to hold."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from nmtkit.folders import writing


@contextmanager
def writing_array(path: Path, dtype: DTypeLike) -> Iterator[Callable[[NDArray[Any]], None]]:
    """Give a function that appends rows to a `.npy` file. numpy leaves room in the header for their number to grow."""
    shape = [0]
    with writing(path) as file:

        def write_header() -> None:
            file.seek(0)
            header = {"descr": np.dtype(dtype).str, "fortran_order": False, "shape": tuple(shape)}
            np.lib.format.write_array_header_1_0(file, header)

        def append(rows: NDArray[Any]) -> None:
            if not file.tell():
                shape[1:] = rows.shape[1:]
                write_header()
            file.write(rows.astype(dtype, copy=False).tobytes())
            shape[0] += len(rows)

        yield append
        write_header()

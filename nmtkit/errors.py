import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches

_OUT_OF_MEMORY = re.compile(
    r"(?:out of|not enough|(?:can't|cannot) allocate) memory|std::bad_alloc|bad allocation"
    r"|CU(?:BLAS|DNN)_STATUS_\w*ALLOC(?:ATION)?_FAILED",
    re.IGNORECASE,
)


class NmtkitError(Exception):
    """A fault that the user can mend. The message names the place, the cause and the remedy."""


class UsageError(NmtkitError):
    """A wrong option or combination of options. A command then exits with status 2."""


def is_out_of_memory(error: BaseException) -> bool:
    """torch raises a RuntimeError, in the words of whichever library or system ran out."""
    return isinstance(error, MemoryError) or bool(_OUT_OF_MEMORY.search(str(error)))


def check_known(given: Iterable[str], known: Sequence[str], what: str, place: str = "") -> None:
    for name in given:
        if name not in known:
            nearest = get_close_matches(name, known, n=1, cutoff=0)[0]
            raise NmtkitError(f"{place}unknown {what} {name[:80]!r}. The nearest is {nearest!r}.")


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Wrap the import of a package that only this extra installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise NmtkitError(f"this needs {error.name}: pip install 'nmtkit[{extra}]'.") from None


@contextmanager
def as_nmtkit_errors() -> Iterator[None]:
    """Raise a failure of the disk, the memory or the install as the error that users expect."""
    try:
        yield
    except BrokenPipeError:
        raise
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise NmtkitError(f"{place}{error.strerror or error}. Check the path and the free space.") from error
    except ModuleNotFoundError as error:
        raise NmtkitError(f"this needs {error.name}, which the light install lacks: pip install nmtkit.") from error
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        raise NmtkitError("out of memory. Use a smaller batch, beam or model, or fewer threads.") from error

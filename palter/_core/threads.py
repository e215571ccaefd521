"""Taking turns at what belongs to the whole process."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from pyro import poutine

#: Held by whatever uses torch's generator, Pyro's handlers or the record of warnings, of which all
#: threads share one. There is a single lock so that no two can wait for each other.
PROCESS_LOCK = threading.RLock()


@contextmanager
def isolated() -> Iterator[None]:
    """Run Pyro programs unseen by the caller's handlers, and by palter's in any other thread."""
    with PROCESS_LOCK, poutine.block():
        yield

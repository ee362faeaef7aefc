"""Which host core a timed guest gets."""

import fcntl
import itertools
import os
from collections.abc import Iterator
from contextlib import contextmanager

from .. import cache


@contextmanager
def claimed() -> Iterator[int]:
    """Yield the core that the fewest of this user's guests have claimed."""
    # From the top, as the first core tends to take the host's interrupts.
    cores = sorted(os.sched_getaffinity(0), reverse=True)
    directory = cache.directory() / "cores"
    directory.mkdir(exist_ok=True)
    for sharers in itertools.count():
        for core in cores:
            with (directory / f"{core}.{sharers}").open("wb") as claim:
                try:
                    fcntl.flock(claim, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    continue
                yield core
                return

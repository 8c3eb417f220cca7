"""Work on a second core while the first reads on."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")

_THREADS = 2  # NumPy releases the interpreter for only part of the work
MOST_AHEAD = 3


def map_ahead(function: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """As `map`, in order and in bounded memory. If `items` raises, the results before that come first."""
    pending: deque[Future[R]] = deque()
    rest = iter(items)
    yield from map(function, islice(rest, 1))  # a lone item is not worth a thread
    with ThreadPoolExecutor(_THREADS) as pool:
        while True:
            try:
                pending.append(pool.submit(function, next(rest)))
            except Exception as end:
                yield from (future.result() for future in pending)
                if isinstance(end, StopIteration):
                    return
                raise
            if len(pending) > MOST_AHEAD:
                yield pending.popleft().result()

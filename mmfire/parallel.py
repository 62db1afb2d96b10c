"""Decoding many files at once. Pillow and OpenCV release the GIL, so threads are enough."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice, repeat, takewhile
from typing import TypeVar

THREADS = min(16, os.cpu_count() or 1)

Item = TypeVar("Item")
Result = TypeVar("Result")


def parallel_map(
    function: Callable[[Item], Result], items: Iterable[Item], threads: int | None = None
) -> Iterator[Result]:
    """Like `map`, in order, but working a few items ahead; memory does not grow with `items`."""
    threads = threads or THREADS
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def read_ahead(items: Iterable[Item]) -> Iterator[Item]:
    """The same items, each made by another thread while the caller works on those before it."""
    iterator = iter(items)
    batches = parallel_map(lambda _: list(islice(iterator, 1)), repeat(None), threads=1)
    return chain.from_iterable(takewhile(bool, batches))

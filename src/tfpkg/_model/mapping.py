"""Run a signature over a stream of requests."""

from __future__ import annotations

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeAlias

from tfpkg._model.backend import Endpoint, Status
from tfpkg._native.arrays import Array
from tfpkg.errors import CancelledError

Outputs: TypeAlias = dict[str, Array]

_AHEAD = 4  # Requests in hand for each worker, so that none waits for the reader.


def run_each(
    endpoint: Endpoint, status: Status, requests: Iterator[Any], workers: int
) -> Iterator[Outputs]:
    """The result of each request, in order. A failure is raised in its request's place."""
    cancellations = status.cancellations

    def run(arrays: list[Array], lane: int | None) -> Outputs:
        if status.cancellations != cancellations:
            raise CancelledError("map() was cancelled")
        return endpoint.decode(endpoint.run(arrays, lane))

    accepted = (endpoint.accept((request,), {}) for request in requests)
    if workers == 1:
        return (run(arrays, None) for arrays in accepted)
    return _in_order(run, accepted, workers)


def _in_order(
    run: Callable[[list[Array], int], Outputs], requests: Iterator[list[Array]], workers: int
) -> Iterator[Outputs]:
    worker, lanes = threading.local(), itertools.count()
    pool = ThreadPoolExecutor(workers, "tfpkg-map", lambda: setattr(worker, "lane", next(lanes)))
    try:
        futures = _submitted(pool, lambda arrays: run(arrays, worker.lane), requests)
        pending = deque(itertools.islice(futures, _AHEAD * workers))
        while pending:
            yield pending.popleft().result()
            pending.extend(itertools.islice(futures, 1))
    finally:
        pool.shutdown(cancel_futures=True)


def _submitted(
    pool: ThreadPoolExecutor, run: Callable[[list[Array]], Outputs], requests: Iterator[list[Array]]
) -> Iterator[Future[Outputs]]:
    try:
        for arrays in requests:
            # Copied, since the caller may fill one buffer again for its next request.
            yield pool.submit(run, [array.copy() for array in arrays])
    except Exception as error:  # The results before a bad request are still owed.
        failed: Future[Outputs] = Future()
        failed.set_exception(error)
        yield failed

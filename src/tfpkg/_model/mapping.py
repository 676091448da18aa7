"""Run a signature over a stream of requests."""

from __future__ import annotations

import itertools
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from queue import SimpleQueue
from typing import Any, TypeAlias

from tfpkg._model.backend import Endpoint, Status
from tfpkg._native.arrays import Array
from tfpkg.errors import CancelledError, FailedPreconditionError

Outputs: TypeAlias = dict[str, Array]
_Reply: TypeAlias = "SimpleQueue[Outputs | BaseException]"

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
    return _Workers(run, workers).results(accepted)


class _Workers:
    """A daemon thread a lane. An executor would refuse work once the main thread has returned."""

    def __init__(self, run: Callable[[list[Array], int], Outputs], count: int) -> None:
        self._run, self._count = run, count
        self._tasks: SimpleQueue[tuple[list[Array], _Reply] | None] = SimpleQueue()
        self._threads: list[threading.Thread] = []
        self._stopped = False

    def results(self, requests: Iterator[list[Array]]) -> Iterator[Outputs]:
        process, replies = os.getpid(), self._submit(requests)
        try:
            pending = deque(itertools.islice(replies, _AHEAD * self._count))
            while pending:
                result = pending.popleft().get()
                if isinstance(result, BaseException):
                    raise result
                yield result
                if os.getpid() != process:
                    raise FailedPreconditionError(
                        "this map() began before a fork, and its workers stayed with the parent; "
                        "start another"
                    )
                pending.extend(itertools.islice(replies, 1))
        finally:
            self._stop()

    def _submit(self, requests: Iterator[list[Array]]) -> Iterator[_Reply]:
        reply: _Reply
        try:
            for arrays in requests:
                if (lane := len(self._threads)) < self._count:
                    thread = threading.Thread(None, self._work, "tfpkg-map", (lane,), daemon=True)
                    thread.start()
                    self._threads.append(thread)
                # Copied, since the caller may fill one buffer again for its next request.
                self._tasks.put(([array.copy() for array in arrays], reply := SimpleQueue()))
                yield reply
        except Exception as error:  # The results before a bad request are still owed.
            reply = SimpleQueue()
            reply.put(error)
            yield reply

    def _work(self, lane: int) -> None:
        while (task := self._tasks.get()) and not self._stopped:
            arrays, reply = task
            try:
                reply.put(self._run(arrays, lane))
            except BaseException as error:
                reply.put(error)

    def _stop(self) -> None:
        self._stopped = True
        for _ in self._threads:
            self._tasks.put(None)
        # The collector may end a dropped map() on one of its own workers, or at exit.
        if not sys.is_finalizing() and threading.current_thread() not in self._threads:
            for thread in self._threads:
                thread.join()

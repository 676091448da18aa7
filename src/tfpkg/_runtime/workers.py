"""The one pool of threads, on which `predict` and `map` spread their runs."""

from __future__ import annotations

import _thread
import itertools
import os
import sys
from _queue import SimpleQueue
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias, TypeVar

from tfpkg.errors import FailedPreconditionError, ResourceExhaustedError

T = TypeVar("T")
Task: TypeAlias = Callable[[int | None], T]  # Takes its lane, or None on the caller's thread.
_Reply: TypeAlias = "SimpleQueue[tuple[Any, BaseException | None]]"


def run_in_order(tasks: Iterator[Task[T]], lanes: int, ahead: int = 4) -> Iterator[T]:
    """The result of each task, in order. A failure is raised in its task's place.

    `ahead` tasks are in hand for each worker, so that no worker waits for the reader.
    """
    if lanes == 1:
        return (task(None) for task in tasks)
    return _Workers(lanes).results(tasks, ahead * lanes)


class _Workers:
    """A daemon thread a lane.

    An executor would refuse work once the main thread has returned, and a KeyboardInterrupt can
    break `threading.Thread` as it starts or is joined. Each step here is one call into C.
    """

    def __init__(self, lanes: int) -> None:
        self._lanes, self._process = lanes, os.getpid()
        self._tasks: SimpleQueue[tuple[Task[Any], _Reply] | None] = SimpleQueue()
        self._ended: SimpleQueue[None] = SimpleQueue()
        self._threads: list[int] = []
        self._stopped = False

    def results(self, tasks: Iterator[Task[T]], in_hand: int) -> Iterator[T]:
        replies = self._submit(tasks)
        try:
            pending = deque(itertools.islice(replies, in_hand))
            while pending:
                result, error = pending.popleft().get()
                if error is not None:
                    raise error
                yield result
                if os.getpid() != self._process:
                    raise FailedPreconditionError(
                        "this map() began before a fork, and its workers stayed with the parent; "
                        "start another"
                    )
                pending.extend(itertools.islice(replies, 1))
        finally:
            self._stopped = True
            self._tasks.put(None)
            self._join()

    def _submit(self, tasks: Iterator[Task[Any]]) -> Iterator[_Reply]:
        reply: _Reply
        try:
            for task in tasks:
                if len(self._threads) < self._lanes:
                    self._start_worker()
                self._tasks.put((task, reply := SimpleQueue()))
                yield reply
        except Exception as error:  # The results before a bad request are still owed.
            reply = SimpleQueue()
            reply.put((None, error))
            yield reply

    def _start_worker(self) -> None:
        try:
            self._threads.append(_thread.start_new_thread(self._work, (len(self._threads),)))
        except RuntimeError as error:
            raise ResourceExhaustedError(f"cannot start a worker thread: {error}") from None

    def _work(self, lane: int) -> None:
        while (item := self._tasks.get()) and not self._stopped:
            task, reply = item
            try:
                reply.put((task(lane), None))
            except BaseException as error:
                reply.put((None, error))
        self._tasks.put(None)  # For the next worker, however many have really started.
        self._ended.put(None)

    def _join(self) -> None:
        # The collector may end a dropped map() at exit, or on one of the map's own workers.
        ours = os.getpid() == self._process and _thread.get_ident() not in self._threads
        for _ in self._threads if ours and not sys.is_finalizing() else ():
            self._ended.get()

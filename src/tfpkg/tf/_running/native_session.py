"""Opening and freeing a `TF_Session`, around two faults of the library.

It waits for an absent server for ever, both to open a session, whatever the first run's timeout,
and to close one. So opening and closing each start with a request that has a time limit.

A run that fails or times out cancels its queue ops, and returns. A pool thread may by then have
handed an op to the queue, and not yet have left the queue's code. Freeing the session frees the
queue under that thread, which crashes, and the library offers no way to wait for the thread.
"""

from __future__ import annotations

import math
import time
from contextlib import suppress
from typing import Any

from tfpkg._native import protos
from tfpkg._native.arrays import widen_heap
from tfpkg._native.extension import ffi
from tfpkg._native.libraries import tensorflow
from tfpkg._native.lifecycle import Handle
from tfpkg.errors import DeadlineExceededError, StatusError, UnavailableError
from tfpkg.tf._capi import calls
from tfpkg.tf._graph import Graph
from tfpkg.tf._running.threads import FORK_ADVICE

_OPEN_MILLISECONDS = 30_000
_CLOSE_MILLISECONDS = 3_000
# A queue's thread has microseconds of work left, so this is how long it may go without a processor.
GRACE_SECONDS = 60.0

_waiting: dict[_Deleter, Any] = {}


class NativeSession(Handle):
    """The owner of a `TF_Session`. `config` is a ConfigProto, and `target` a server or empty."""

    def __init__(self, graph: Graph, config: Any, target: bytes) -> None:
        self.graph, self._deleter = graph, _Deleter(target)
        if target:
            _reach(target, config.operation_timeout_in_ms)
        else:
            widen_heap()  # Each run frees its tensors, and the next needs as many.
        with graph._handle as pointer:
            graph._handle._fork_error = FORK_ADVICE  # Every run takes the graph's lock.
            session = _open(pointer, config, target)
            super().__init__(
                session, self._deleter, "the session", parent=graph._handle, fork_error=FORK_ADVICE
            )

    def note_failure(self) -> None:
        """Record that a run has failed."""
        if any("Queue" in op or "Barrier" in op for op in list(self.graph._op_types)):
            self._deleter.safe_from = time.monotonic() + GRACE_SECONDS


class _Deleter:
    """Frees one session: at once, or else along with a later session when the grace has passed."""

    def __init__(self, target: bytes) -> None:
        self._target, self.safe_from = target, -math.inf

    def __call__(self, session: Any) -> None:
        _waiting[self] = session
        for deleter in list(_waiting):  # Another thread may take any of them first.
            if deleter.safe_from <= time.monotonic() and (due := _waiting.pop(deleter, None)):
                _delete(due, deleter._target)


def list_devices(session: Any) -> Any:
    """A session's `TF_DeviceList`, which frees itself."""
    api, status = tensorflow(), calls.new_status()
    devices = ffi.gc(api.TF_SessionListDevices(session, status), api.TF_DeleteDeviceList)
    calls.check(status)
    return devices


def _open(graph: Any, config: Any, target: bytes) -> Any:
    api, data = tensorflow(), config.SerializeToString()
    options = ffi.gc(api.TF_NewSessionOptions(), api.TF_DeleteSessionOptions)
    api.TF_SetTarget(options, target)
    calls.call(api.TF_SetConfig, options, data, len(data))
    return calls.call(api.TF_NewSession, graph, options)


def _delete(session: Any, target: bytes = b"") -> None:
    """Free a session, and its state on the server if that is still there. Nothing is raised."""
    api, status = tensorflow(), calls.new_status()
    with suppress(StatusError):
        if target:
            _reach(target, _CLOSE_MILLISECONDS)
        api.TF_CloseSession(session, status)
    api.TF_DeleteSession(session, status)


def _reach(target: bytes, milliseconds: int) -> None:
    """Raise unless a server answers in time. A limit of 0 or less stands for the default limit."""
    limit = milliseconds if milliseconds > 0 else _OPEN_MILLISECONDS
    config = protos.message("tensorflow.ConfigProto")(operation_timeout_in_ms=limit)
    probe = _open(ffi.NULL, config, target)
    try:
        list_devices(probe)
    except (DeadlineExceededError, UnavailableError) as error:
        raise UnavailableError(
            f"no TensorFlow server answered at {target.decode()} within {limit / 1000:g} seconds; "
            "start it first, or check the address"
        ) from error
    finally:
        _delete(probe)

"""Ownership of native objects."""

from __future__ import annotations

import os
import threading
import time
import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

from tfpkg._native.extension import helpers
from tfpkg.errors import ClosedError, FailedPreconditionError, InvalidTypeError

if TYPE_CHECKING:

    class Gate:
        _pointer: Any
        _users: list[int]

        def __enter__(self) -> Any: ...
        def __exit__(self, *exception: object) -> None: ...
else:
    Gate = helpers["Gate"]

_POLL_SECONDS = 0.0005
_live: weakref.WeakValueDictionary[int, Handle] = weakref.WeakValueDictionary()


class _Users(list[int]):
    """A list that can be weakly referenced."""


class Handle(Gate):
    """The one owner of a native pointer, which `with handle as pointer:` borrows.

    Any number of threads may borrow at once. `free(pointer)` runs once: at `close()`, after the
    borrowers have left, or when the handle is collected. It does not run at exit, when a daemon
    thread could still be using the pointer. A `parent` outlives its children and closes them first.
    `fork_error` marks an object that a forked child can neither use nor free, and says why.
    """

    def __init__(
        self,
        pointer: Any,
        free: Callable[[Any], object],
        what: str,
        *,
        parent: Handle | None = None,
        fork_error: str | None = None,
    ) -> None:
        self._pointer = pointer
        self._users = _Users()
        self._what = what
        self._fork_error = fork_error
        self._forked = False
        self._children: weakref.WeakValueDictionary[int, Handle] | None = None
        self._closing = threading.RLock()
        # The collector would finalize the handle itself before a `__del__` in the same cycle, which
        # may still use it. It cannot see the gate's fields, so they last until the handle is gone.
        self._finalizer = weakref.finalize(self._users, _free, free, pointer, parent)
        self._finalizer.atexit = False
        _live[id(self)] = self
        if parent is not None:  # The caller is borrowing it, so it cannot close meanwhile.
            parent._adopt(self)

    @property
    def closed(self) -> bool:
        """Whether the pointer can no longer be borrowed."""
        return self._pointer is None

    def close(self) -> None:
        """Refuse new borrowers, wait for the present ones, and free the pointer."""
        self._pointer = None
        self._release()

    def abandon(self) -> None:
        """Never free the pointer."""
        self._finalizer.detach()

    def _release(self) -> bool:
        # A signal handler may close what its own thread is using. Waiting would never end, so
        # the pointer is left to a later close() or to the collector.
        if threading.get_ident() in self._users:
            return False
        with self._closing:
            while self._users:
                time.sleep(_POLL_SECONDS)
            children = self._children.valuerefs() if self._children else []
            for child in filter(None, (reference() for reference in children)):
                child._pointer = None
                if not child._release():
                    return False
            self._finalizer()
        return True

    def _adopt(self, child: Handle) -> None:
        if self._children is None:
            self._children = weakref.WeakValueDictionary()
        self._children[id(child)] = child

    def _refuse(self) -> NoReturn:
        if self._forked:
            raise FailedPreconditionError(self._fork_error)
        raise ClosedError(f"{self._what} is closed")

    def _after_fork(self) -> None:
        self._closing = threading.RLock()
        self._users[:] = [user for user in self._users if user == threading.get_ident()]
        if self._fork_error:
            self._forked = not self.closed
            self._pointer = None
            self.abandon()

    def __reduce__(self) -> NoReturn:
        raise InvalidTypeError(f"{self._what} is native, and cannot be pickled or copied")


def _free(free: Callable[[Any], object], pointer: Any, parent: Handle | None) -> None:
    free(pointer)  # `parent` is an argument only so that it lives until this has run.


def _after_fork() -> None:
    for handle in list(_live.values()):
        handle._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

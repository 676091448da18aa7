"""The life of whatever threads share and someone closes: a model, or a native pointer.

One mechanism serves calls, `reset`, `cancel`, `close` and `fork`, for both engines.
"""

from __future__ import annotations

import os
import sys
import weakref
from _thread import RLock
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from tfpkg._native.extension import helpers
from tfpkg._util import late_imports
from tfpkg.errors import CancelledError, ClosedError, FailedPreconditionError, InvalidTypeError

T = TypeVar("T")

if TYPE_CHECKING:

    class _Leases:
        """See c/lifecycle.c."""

        closed: bool
        _value: Any
        _anchor: object
        _count: int

        def __enter__(self) -> Any: ...
        def __exit__(self, *exception: object) -> None: ...
        def alone(self, function: Callable[[], T]) -> T: ...
        def _defer(self, function: Callable[[], object]) -> bool: ...
        def _drain(self) -> None: ...
        def _mark(self) -> None: ...
        def _marked(self) -> bool: ...
        def _forget_others(self) -> None: ...

    class _Turn:
        """See c/turn.c."""

        demand: int

        def __enter__(self) -> None: ...
        def __exit__(self, *exception: object) -> None: ...
        def _after_fork(self) -> bool: ...
else:
    _Leases, _Turn = helpers["Leases"], helpers["Turn"]

    def _entered_safely(base: type) -> type:
        """A subclass whose `with` cannot be interrupted between `__enter__` and the block.

        From 3.14, Python runs signal handlers after calling a C `__enter__`, and skips `__exit__`
        if one raises. It runs none after an operator, nor on return from a Python function.
        """

        class Safe(base):
            __slots__ = ()
            __invert__ = base.__enter__

            def __enter__(self) -> Any:
                return ~self

        return Safe

    if sys.version_info >= (3, 14):
        _Leases, _Turn = _entered_safely(_Leases), _entered_safely(_Turn)

_lifecycles: weakref.WeakValueDictionary[int, Lifecycle] = weakref.WeakValueDictionary()
_turns: weakref.WeakSet[Turn] = weakref.WeakSet()


class Lifecycle(_Leases):
    """`with lifecycle:` takes a lease, which any number of threads may hold at once.

    `alone(function)` calls a function once the other leases have ended, and holds new ones back
    meanwhile. `cancel` marks the leases, and `finish` waits for them and refuses any more.
    """

    def __init__(self, what: str) -> None:
        self.what = what
        self.cancellations = 0
        self._freeing = RLock()
        _lifecycles[id(self)] = self

    def require_open(self) -> None:
        """Raise after `finish`."""
        if self.closed:
            self._refuse()

    def cancel(self) -> None:
        """Mark every lease that has been asked for, whether its thread runs or waits."""
        self.cancellations += 1
        self._mark()

    def require_not_cancelled(self, since: int | None = None) -> None:
        """Raise if this thread's lease is marked, or `cancellations` is no longer `since`."""
        if self._marked() or since not in (None, self.cancellations):
            raise CancelledError("the call was cancelled")

    def finish(self, free: Callable[[], object]) -> None:
        """Refuse new leases, wait for the present ones, and call `free`, which must bear repeats.

        A signal handler or a custom op may close what its own thread is using. Waiting would then
        never end, so `free` is called when that use does.
        """
        self.closed = True
        if not self._defer(partial(self.finish, free)):
            self._drain()
            with self._freeing:
                free()

    def _refuse(self) -> NoReturn:
        raise ClosedError(f"{self.what} is closed")

    def _after_fork(self) -> None:
        self._freeing = RLock()
        self._forget_others()

    def __reduce__(self) -> NoReturn:
        raise InvalidTypeError(f"{self.what} is native, and cannot be pickled or copied")


class _Anchor:
    """Something to hang a finalizer on."""


class Handle(Lifecycle):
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
        # The collector would finalize the handle itself before a `__del__` in the same cycle, which
        # may still use it. The collector cannot see the anchor, which lasts until the handle goes.
        self._value, self._anchor = pointer, _Anchor()
        self._finalizer = weakref.finalize(self._anchor, _free, free, pointer, parent)
        self._finalizer.atexit = False
        self._fork_error = fork_error
        self._forked = False
        self._children: weakref.WeakValueDictionary[int, Handle] | None = None
        super().__init__(what)
        if parent is not None:  # The caller is borrowing the parent, which cannot close meanwhile.
            parent._adopt(self)

    def close(self) -> None:
        """Refuse new borrowers, wait for the present ones, and free the pointer."""
        self.finish(self._free_family)

    def abandon(self) -> None:
        """Never free the pointer."""
        self._finalizer.detach()

    def _free_family(self) -> None:
        children = self._children.valuerefs() if self._children else []
        for child in filter(None, (reference() for reference in children)):
            child.close()
            if child._defer(self.close):  # This very thread is using the child.
                return
        self._finalizer()

    def _adopt(self, child: Handle) -> None:
        if self._children is None:
            self._children = weakref.WeakValueDictionary()
        self._children[id(child)] = child

    def _refuse(self) -> NoReturn:
        if self._forked:
            raise FailedPreconditionError(self._fork_error)
        super()._refuse()

    def _after_fork(self) -> None:
        super()._after_fork()
        if self._fork_error:
            self._forked = self._forked or not self.closed
            self.closed = True
            self.abandon()


def _free(free: Callable[[Any], object], pointer: Any, parent: Handle | None) -> None:
    free(pointer)  # `parent` is an argument only so that it lives until this has run.


class Turn(_Turn):
    """`with turn:` takes a lease of a lifecycle, and then waits until no other thread is inside."""

    def __init__(self, life: Lifecycle) -> None:
        self._forked: Callable[[], Callable[[bool], object] | None] = lambda: None
        _turns.add(self)

    def on_fork(self, method: Callable[[bool], object]) -> None:
        """Have a forked child call a bound method, with whether another thread had the turn."""
        self._forked = weakref.WeakMethod(method)


def _after_fork() -> None:
    helpers["forget_native_calls"]()
    for life in list(_lifecycles.values()):
        life._after_fork()
    for turn in list(_turns):
        interrupted = turn._after_fork()
        if forked := turn._forked():
            forked(interrupted)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=late_imports.before_fork, after_in_child=_after_fork)

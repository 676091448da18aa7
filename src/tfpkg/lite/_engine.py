"""An interpreter that threads can share, and that outlives switches, failures and forks."""

from __future__ import annotations

import os
import weakref
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from tfpkg._native.arrays import Array
from tfpkg._native.extension import ffi, helpers
from tfpkg.errors import ClosedError, FailedPreconditionError, InvalidArgumentError, ModelError
from tfpkg.lite import _custom_ops, _values
from tfpkg.lite._attachments import Attachments, is_leased
from tfpkg.lite._custom_ops import PythonOps
from tfpkg.lite._instance import Instance, Settings
from tfpkg.lite._log import Log, ShapeError, UnallocatedError
from tfpkg.lite._model_file import ModelFile
from tfpkg.lite._schema import Entry

_engines: weakref.WeakSet[Engine] = weakref.WeakSet()


class Engine:
    """Owns the present native interpreter, and replaces it where Lite cannot change it in place.

    Hold `lock` around every method but `call`, `cancel` and `close`. Whatever changes the native
    interpreter first disarms the C calls, which then defer to Python until `invoke` or `allocate`
    finds all in order again.
    """

    def __init__(self, model: ModelFile, settings: Settings, python_ops: PythonOps) -> None:
        self.model, self.settings, self._python_ops = model, settings, python_ops
        self.lock = helpers["Lock"]()
        self._log = Log()
        self._calls: dict[str | None, Any] = {}
        self._stale = False  # The native interpreter must be replaced before its next use.
        self._torn = False  # A fork caught it in mid-call, so its tensors cannot be read.
        self.closed = False
        self._adopt(self._build(settings))
        _engines.add(self)

    @property
    def instance(self) -> Instance:
        """The native interpreter, fit for use."""
        self.require_open()
        if self._stale:
            self.rebuild()
        return self._instance

    def call(self, entry: Entry) -> Any:
        """The C call for an entry, which stays the same object for good."""
        if entry.key not in self._calls:
            call = helpers["LiteCall"](
                self.lock,
                (*entry.inputs, *entry.outputs),
                (*entry.inputs.values(), *entry.outputs.values()),
                len(entry.inputs),
                self._log.fail_invoke,
                _values.read_address,
            )
            self._calls.setdefault(entry.key, call)
        return self._calls[entry.key]

    def resize(self, entry: Entry, index: int, shape: tuple[int, ...]) -> None:
        """Give an input a shape, if it has another."""
        instance = self.instance
        before = _values.shape_of(instance.tensor(entry.subgraph, index))
        if before == shape:
            return
        self.require_no_lease()
        self.disarm()
        instance.resize(entry, index, shape)
        # Lite has no way to take a buffer back. XNNPACK leaves its outputs' shapes uninitialised
        # when a tensor becomes empty, and declines for good one that starts so.
        bound = entry.subgraph == 0 and bool(self.attachments.arrays)
        self._stale = bound or (instance.has_xnnpack and 0 in (*before, *shape))

    def allocate(self, entry: Entry) -> Any:
        """Allocate an entry's tensors if need be, and return its call, aimed at them."""
        instance = self.instance
        self.require_no_lease()
        if entry.subgraph not in instance.allocated:
            self.disarm()
            try:
                instance.allocate(entry)
            except ShapeError:
                # Lite drops its delegates when one fails on a shape. State matters more.
                self._stale = not self.model.stateful
                raise
        call = self.call(entry)
        if not call.armed:
            pointers = instance.pointer, instance.runner(entry), instance.context(entry.subgraph)
            call.aim(*(int(ffi.cast("uintptr_t", pointer)) for pointer in pointers))
            call.armed = not self.attachments.mirrors
        return call

    def invoke(self, entry: Entry) -> None:
        """Run an allocated entry on the values that its inputs hold."""
        if entry.subgraph not in self.instance.allocated:
            raise UnallocatedError(
                "the model is not ready; call allocate_tensors() before invoke()"
            )
        call = self.allocate(entry)
        mirrored = self.attachments.mirrors and entry.subgraph == 0
        if mirrored:
            self.attachments.before_invoke()
        self._log.clear()
        call.invoke()
        if mirrored:
            self.attachments.after_invoke()

    def prepare(self, entry: Entry, shapes: Sequence[tuple[int, ...]]) -> Any:
        """Resize an entry's inputs and allocate. Returns its call."""
        for index, shape in zip(entry.inputs.values(), shapes, strict=True):
            self.resize(entry, index, shape)
        return self.allocate(entry)

    def run(self, entry: Entry, inputs: Sequence[Array]) -> dict[str, Array]:
        """Run an entry on arrays of its inputs' dtypes, in any shapes."""
        self.prepare(entry, [array.shape for array in inputs])
        for index, array in zip(entry.inputs.values(), inputs, strict=True):
            self.write(entry.subgraph, index, array)
        self.invoke(entry)
        return {name: self.read(entry.subgraph, index) for name, index in entry.outputs.items()}

    def read(self, subgraph: int, index: int) -> Array:
        """A copy of a tensor's value."""
        tensor = self.instance.tensor(subgraph, index)
        if subgraph == 0 and index in self.attachments.mirrors:
            return self.attachments.arrays[index].copy()
        return _values.read(tensor)

    def write(self, subgraph: int, index: int, array: Array) -> None:
        """Store an array that has the tensor's dtype and shape."""
        instance = self.instance
        _values.write(instance.context(subgraph), instance.tensor(subgraph, index), array)
        if subgraph == 0 and index in self.attachments.mirrors:
            self.attachments.arrays[index][...] = array

    def switch(self, **changes: Any) -> None:
        """Change settings, keeping shapes and inputs."""
        self.require_open()
        if (settings := self.settings._replace(**changes)) != self.settings:
            self.rebuild(settings)

    def reset(self) -> None:
        """Forget all state."""
        instance = self.instance
        main_only = len(instance.contexts) == 1 and not self.model.has_stateful_ops
        if main_only and instance.api.has("TfLiteInterpreterResetVariableTensors"):
            if instance.allocated:
                instance.api.TfLiteInterpreterResetVariableTensors(instance.pointer)
        elif self.model.stateful:
            self.rebuild()

    def rebuild(self, settings: Settings | None = None) -> None:
        """Replace the native interpreter. If that fails, the old one stays."""
        old, settings = self._instance, settings or self.settings
        new = self._build(settings)
        for (_, index), (entry, shape) in old.resized.items():
            new.resize(entry, index, shape)
        for entry in old.allocated.values():
            new.allocate(entry)
            whole = self.model.schema.main if entry.subgraph == 0 else entry
            for index in () if self._torn else (*whole.inputs.values(), *whole.outputs.values()):
                self._carry(new, entry.subgraph, index)
        self.disarm()
        self.settings, self._stale, self._torn = settings, False, False
        self._adopt(new)
        if not is_leased(old):
            old.handle.close()

    def disarm(self) -> None:
        """Make every C call defer to Python."""
        for call in list(self._calls.values()):
            call.armed = False

    def require_open(self) -> None:
        """Raise after `close`."""
        if self.closed:
            raise ClosedError(f"the interpreter of {self.model.name} is closed")

    def require_no_lease(self) -> None:
        """Raise if a view points into memory that a run or an allocation may move."""
        if is_leased(self._instance):
            raise FailedPreconditionError(
                "There is at least 1 reference to internal data in the interpreter: an array from "
                "tensor(). Hold only the function that tensor() returns, or use "
                "input_tensor(i).buffer(), which may be held across invoke()"
            )

    def cancel(self) -> None:
        """Make the run in progress, if any, raise."""
        for call in list(self._calls.values()):
            call.cancel()

    def close(self) -> None:
        """Wait for the call in progress, and free the native interpreter."""
        with self.lock:
            if not self.closed:
                self.disarm()
                self.closed = True
                if not is_leased(self._instance):
                    self._instance.handle.close()
                del self._instance, self.attachments

    def _adopt(self, instance: Instance) -> None:
        self._instance, self.attachments = instance, Attachments(instance)

    def _build(self, settings: Settings) -> Instance:
        if settings.nnapi and not self._nnapi_takes_ops(settings):
            settings = settings._replace(nnapi=False)
        instance = Instance(self.model, settings, self._log, self._python_ops.names)
        refused = self._python_ops.install(instance)
        instance.apply_delegates()
        if refused := {**_custom_ops.unresolved(instance), **refused}:
            raise _custom_ops.unsupported(self.model, refused)
        return instance

    def _nnapi_takes_ops(self, settings: Settings) -> bool:
        # Where there is no NNAPI, Lite applies a stand-in that still forbids dynamic tensors.
        self.model.api.require("TfLiteInterpreterOptionsSetUseNNAPI", "NNAPI")
        try:
            trial = Instance(self.model, settings, self._log, self._python_ops.names)
        except ModelError:
            return False
        takes_ops = trial.accelerator() == "nnapi"
        trial.handle.close()
        return takes_ops

    def _carry(self, new: Instance, subgraph: int, index: int) -> None:
        old, tensor = self._instance.tensor(subgraph, index), new.tensor(subgraph, index)
        if _values.shape_of(old) == _values.shape_of(tensor):
            mirror = subgraph == 0 and index in self.attachments.mirrors
            with suppress(UnallocatedError, InvalidArgumentError):  # A constant, or no value yet.
                value = self.attachments.arrays[index] if mirror else _values.read(old)
                _values.write(new.context(subgraph), tensor, value)

    def _after_fork(self) -> None:
        interrupted = self.lock.after_fork()
        for call in self._calls.values():
            call.running = False
        if self.closed or not (interrupted or self.settings.threads > 1):
            return
        # Its worker threads are gone, and deleting it would wait for them for ever.
        self._instance.handle.abandon()
        self.disarm()
        self._stale, self._torn = True, interrupted


def _after_fork() -> None:
    for engine in list(_engines):
        engine._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

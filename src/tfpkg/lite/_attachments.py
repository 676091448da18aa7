"""Arrays that stand for a main-graph tensor across invokes: `Tensor.buffer` and `Tensor.bind`."""

from __future__ import annotations

from typing import Any

import numpy as np

from tfpkg._native import arrays
from tfpkg._native.arrays import Array
from tfpkg._native.extension import ffi, lib
from tfpkg.errors import InternalError, InvalidArgumentError
from tfpkg.lite import _values
from tfpkg.lite._instance import Instance

_BIND = "TfLiteInterpreterSetCustomAllocationForTensor"


class Attachments:
    """The arrays attached to one native interpreter.

    Lite uses an array directly where that is safe. Elsewhere the array is a mirror, copied in
    before each invoke and out after it, which its holder cannot tell from the real thing.
    """

    def __init__(self, instance: Instance) -> None:
        self._instance = instance
        self.arrays: dict[int, Array] = {}
        self.mirrors: dict[int, bool] = {}  # For each, whether the array is the user's own.

    def attach(self, index: int, array: Array, *, users: bool) -> None:
        """Make an aligned array of the tensor's dtype and shape its memory."""
        self.mirrors.pop(index, None)
        if self._can_share(index, array):
            self._share(index, array)
        else:
            if self._instance.tensor(0, index).allocation_type == lib.kTfLiteCustom:
                self._share(index, arrays.empty(array.shape, array.dtype))  # Free the last array.
            self.mirrors[index] = users
        self.arrays[index] = array

    def before_invoke(self) -> None:
        """Copy mirrored inputs in."""
        instance = self._instance
        for index in self.mirrors.keys() & instance.model.schema.main.inputs.values():
            _values.write(instance.context(0), instance.tensor(0, index), self.arrays[index])

    def after_invoke(self) -> None:
        """Copy mirrored outputs out, and detach those whose shape the data has changed."""
        misfits = []
        for index in self.mirrors.keys() & self._instance.model.schema.main.outputs.values():
            tensor, array = self._instance.tensor(0, index), self.arrays[index]
            if _values.shape_of(tensor) == array.shape:
                array[...] = _values.arrange(_values.memory(tensor), tensor)
                continue
            del self.arrays[index]
            if self.mirrors.pop(index):
                misfits.append(
                    f"{_values.label(tensor)} came out as {list(_values.shape_of(tensor))}, but "
                    f"was bound to {list(array.shape)}"
                )
        if misfits:
            raise InvalidArgumentError(f"{'; '.join(misfits)}; it is unbound, and read() has it")

    def _can_share(self, index: int, array: Array) -> bool:
        instance = self._instance
        context, kind = instance.context(0), instance.tensor(0, index).allocation_type
        # Past a dynamic tensor, an invoke may resize any tensor but an input.
        fixed = index in instance.model.schema.main.inputs.values() or not any(
            tensor.allocation_type == lib.kTfLiteDynamic
            for tensor in context.tensors[0 : context.tensors_size]
        )
        return bool(
            fixed
            and array.size
            and kind in (lib.kTfLiteArenaRw, lib.kTfLiteCustom)
            and instance.api.has(_BIND)
            and not arrays.overread_leaves_page(arrays.address(array) + array.nbytes)
        )

    def _share(self, index: int, array: Array) -> None:
        instance = self._instance
        memory = ffi.cast("void *", arrays.address(array))
        allocation = ffi.new("TfLiteCustomAllocation *", (memory, array.nbytes))
        if getattr(instance.api, _BIND)(instance.pointer, index, allocation, 0):
            raise InternalError(f"Lite refused the buffer: {instance.log.take()}")
        instance.kept["bound", index] = array


class Lease:
    """The base of a view into the interpreter's own memory. It keeps that memory alive."""

    def __init__(self, instance: Instance, tensor: Any) -> None:
        self.instance = instance
        raw = _values.memory(tensor)
        self.__array_interface__ = {
            **raw.__array_interface__,
            "data": (arrays.address(raw), not _values.is_writable(tensor)),
        }
        instance.model.leases.add(self)


def lease(instance: Instance, tensor: Any) -> Array:
    """A view of any plain tensor. The interpreter must not run or reallocate while it lives."""
    if not _values.memory(tensor).size:
        return _values.read(tensor)
    return _values.arrange(np.asarray(Lease(instance, tensor)), tensor)


def is_leased(instance: Instance) -> bool:
    """Whether a view into this interpreter's memory is alive."""
    leases = instance.model.leases
    return bool(leases) and any(held.instance is instance for held in leases)

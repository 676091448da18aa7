"""How Python reaches a native interpreter's tensors: by copy, by view, or by an attached array."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np

from tfpkg._native import arrays
from tfpkg._native.arrays import Array
from tfpkg._native.extension import ffi, lib
from tfpkg.errors import FailedPreconditionError, InternalError, InvalidArgumentError
from tfpkg.lite._capi import tensor_io
from tfpkg.lite._capi.log import UnallocatedError
from tfpkg.lite._capi.native_interpreter import NativeInterpreter

_BIND = "TfLiteInterpreterSetCustomAllocationForTensor"


class Attachments:
    """The arrays that stand for one native interpreter's tensors, and the views into its memory.

    Lite uses an attached array directly where that is safe. Elsewhere the array is a mirror, copied
    in before each invoke and out after it, which its holder cannot tell from the real thing.
    """

    def __init__(self, native: NativeInterpreter) -> None:
        self.native = native
        self.arrays: dict[int, Array] = {}  # By index in the main graph.
        self._mirrors: dict[int, bool] = {}  # For each, whether the array is the user's own.
        self._views: weakref.WeakSet[_View] = weakref.WeakSet()

    @property
    def need_python(self) -> bool:
        """Whether a run takes more than the C call does."""
        return bool(self._mirrors or self._views)

    def read(self, subgraph: int, index: int) -> Array:
        """A copy of a tensor's value."""
        if subgraph == 0 and index in self._mirrors:
            return self.arrays[index].copy()
        tensor = self.native.tensor(subgraph, index)
        if subgraph and tensor.allocation_type == lib.kTfLiteCustom:  # Its pointer may be stale.
            raise UnallocatedError(
                f"{tensor_io.label(tensor)} belongs to a loop or branch, and has memory only while "
                "that runs; read the tensor that the calling op passes for it"
            )
        return tensor_io.read(tensor)

    def write(self, subgraph: int, index: int, array: Array) -> None:
        """Store an array that has the tensor's dtype and shape."""
        tensor_io.write(self.native.context(subgraph), self.native.tensor(subgraph, index), array)
        if subgraph == 0 and index in self._mirrors:
            self.arrays[index][...] = array

    def view(self, index: int) -> Array:
        """A view of any plain tensor. The interpreter refuses to run while the view lives."""
        tensor = self.native.tensor(0, index)
        tensor_io.plain_dtype(tensor)
        if index in self.arrays:
            return self.arrays[index].view()
        if not tensor_io.memory(tensor).size:
            return tensor_io.read(tensor)
        view = _View(self.native, tensor)
        self._views.add(view)
        self.native.model.views.add(view)
        return tensor_io.arrange(np.asarray(view), tensor)

    def buffer(self, index: int) -> Array:
        """A view of the array that is attached to a tensor, which is made if there is none."""
        if index not in self.arrays:
            tensor = self.native.tensor(0, index)
            array = arrays.empty(tensor_io.shape_of(tensor), tensor_io.plain_dtype(tensor))
            array[...] = tensor_io.read(tensor)
            self._attach(index, array, users=False)
        return self.arrays[index].view()

    def bind(self, index: int, array: Array) -> None:
        """Attach the caller's own array, of the tensor's dtype and shape, to a tensor."""
        what = tensor_io.label(self.native.tensor(0, index))
        if not array.flags.writeable:
            raise InvalidArgumentError(f"the buffer for {what} is read-only")
        if array.size and (past := arrays.address(array) % arrays.ALIGNMENT):
            raise InvalidArgumentError(
                f"the buffer for {what} must be aligned to {arrays.ALIGNMENT} bytes, but "
                f"starts {past} past that; make it with tfpkg.empty(shape, dtype)"
            )
        self._attach(index, array, users=True)

    def require_no_views(self) -> None:
        """Raise if a view points into memory that a run or an allocation may move."""
        if self._views:
            raise FailedPreconditionError(
                "There is at least 1 reference to internal data in the interpreter: an array from "
                "tensor(). Hold only the function that tensor() returns, or use "
                "input_tensor(i).buffer(), which may be held across invoke()"
            )

    def free_interpreter(self) -> None:
        """Free the native interpreter, or leave that to the last view into its memory."""
        if not self._views:
            self.native.handle.close()

    def before_invoke(self, subgraph: int) -> None:
        """Copy mirrored inputs in."""
        for index in self._mirrored(subgraph, self.native.model.schema.main.inputs):
            tensor_io.write(
                self.native.context(0), self.native.tensor(0, index), self.arrays[index]
            )

    def after_invoke(self, subgraph: int) -> None:
        """Copy mirrored outputs out, and detach those whose shape the data has changed."""
        misfits = []
        for index in self._mirrored(subgraph, self.native.model.schema.main.outputs):
            tensor, array = self.native.tensor(0, index), self.arrays[index]
            if tensor_io.shape_of(tensor) == array.shape:
                array[...] = tensor_io.arrange(tensor_io.memory(tensor), tensor)
                continue
            del self.arrays[index]
            if self._mirrors.pop(index):
                misfits.append(
                    f"{tensor_io.label(tensor)} came out as {list(tensor_io.shape_of(tensor))}, "
                    f"but was bound to {list(array.shape)}"
                )
        if misfits:
            raise InvalidArgumentError(f"{'; '.join(misfits)}; it is unbound, and read() has it")

    def _mirrored(self, subgraph: int, ports: dict[str, int]) -> list[int]:
        return [index for index in self._mirrors if subgraph == 0 and index in ports.values()]

    def _attach(self, index: int, array: Array, *, users: bool) -> None:
        self.require_no_views()
        self._mirrors.pop(index, None)
        if self._can_share(index, array):
            self._share(index, array)
        else:
            if self.native.tensor(0, index).allocation_type == lib.kTfLiteCustom:
                self._share(index, arrays.empty(array.shape, array.dtype))  # Free the last array.
            self._mirrors[index] = users
        self.arrays[index] = array

    def _can_share(self, index: int, array: Array) -> bool:
        native = self.native
        context, kind = native.context(0), native.tensor(0, index).allocation_type
        # Past a dynamic tensor, an invoke may resize any tensor but an input.
        fixed = index in native.model.schema.main.inputs.values() or not any(
            tensor.allocation_type == lib.kTfLiteDynamic
            for tensor in context.tensors[0 : context.tensors_size]
        )
        return bool(
            fixed
            and array.size
            and kind in (lib.kTfLiteArenaRw, lib.kTfLiteCustom)
            and native.api.has(_BIND)
            and not arrays.overread_leaves_page(arrays.address(array) + array.nbytes)
        )

    def _share(self, index: int, array: Array) -> None:
        native = self.native
        memory = ffi.cast("void *", arrays.address(array))
        allocation = ffi.new("TfLiteCustomAllocation *", (memory, array.nbytes))
        if getattr(native.api, _BIND)(native.pointer, index, allocation, 0):
            raise InternalError(f"Lite refused the buffer: {native.log.take()}")
        native.kept["bound", index] = array


class _View:
    """The base of a view into the interpreter's own memory. It keeps that memory alive."""

    def __init__(self, native: NativeInterpreter, tensor: Any) -> None:
        self.native = native
        raw = tensor_io.memory(tensor)
        self.__array_interface__ = {
            **raw.__array_interface__,
            "data": (arrays.address(raw), not tensor_io.is_writable(tensor)),
        }

"""An interpreter's input or output, as TensorFlow Lite's Java API offers it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from tfpkg._native import arrays
from tfpkg._native.arrays import Array, DType
from tfpkg.lite._capi import tensor_io
from tfpkg.lite._capi.log import UnallocatedError
from tfpkg.lite._running import exchange
from tfpkg.lite._running.attachments import Attachments
from tfpkg.lite._running.runner import Runner

T = TypeVar("T")


class Tensor:
    """An input or output, from `Interpreter.input_tensor` or `Interpreter.output_tensor`.

    It follows the tensor through resizes and switches.
    """

    def __init__(self, runner: Runner, index: int) -> None:
        self._runner, self._index = runner, index

    @property
    def index(self) -> int:
        """The index that `set_tensor`, `get_tensor` and `resize_tensor_input` take."""
        return self._index

    @property
    def name(self) -> str:
        """The name in the model."""
        return self._ask(tensor_io.name_of)

    @property
    def dtype(self) -> DType:
        """The dtype of its arrays; `object` for strings."""
        return self._ask(tensor_io.value_dtype)

    @property
    def shape(self) -> tuple[int, ...]:
        """The present shape."""
        return self._ask(tensor_io.shape_of)

    @property
    def nbytes(self) -> int:
        """The size of its memory."""
        return self._ask(lambda tensor: int(tensor.bytes))

    def read(self, out: Any = None) -> Any:
        """Return a copy of the value, or fill and return `out`: an array, nested list or buffer."""
        value, what = self._use(lambda held, t: (held.read(0, self._index), tensor_io.label(t)))
        if out is None:
            return value
        exchange.fill(out, value, what)
        return out

    def write(self, value: Any) -> None:
        """Copy in an array of this dtype and shape, nested lists of this shape, or raw bytes."""

        def write(held: Attachments, tensor: Any) -> None:
            held.write(0, self._index, exchange.same_shape(exchange.given(value, tensor), tensor))

        self._use(write)

    def buffer(self) -> Array:
        """A writable, contiguous view of the tensor, which may be held across `invoke`.

        A resize, a switch or `close` detaches it: it stays valid memory, no longer the tensor's.
        """
        return self._use(lambda held, _: held.buffer(self._index))

    def bind(self, buffer: Any) -> None:
        """Make the caller's memory the tensor's, until a resize, a switch or `close`.

        The buffer is kept alive. It must be writable, of exactly `nbytes`, and aligned to 64 bytes,
        as an array from `tfpkg.empty` is.
        """
        self._use(lambda held, tensor: held.bind(self._index, exchange.over(buffer, tensor)))

    def __repr__(self) -> str:
        if self._runner.life.closed:
            return "<Tensor, closed>"
        return (
            f"<Tensor {self.name!r} {arrays.describe(self._ask(tensor_io.dtype_of), self.shape)}>"
        )

    def _ask(self, question: Callable[[Any], T]) -> T:
        return self._runner.ask(lambda native: question(native.tensor(0, self._index)))

    def _use(self, action: Callable[[Attachments, Any], T]) -> T:
        def once_allocated(held: Attachments) -> T:
            tensor = held.native.tensor(0, self._index)
            if 0 not in held.native.allocated:
                raise UnallocatedError(
                    f"{tensor_io.label(tensor)} ({tensor.bytes} bytes) is unallocated; "
                    "call allocate_tensors() first"
                )
            return action(held, tensor)

        return self._runner.attached(once_allocated)

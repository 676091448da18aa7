"""A verified Lite model, which any number of interpreters share."""

from __future__ import annotations

import weakref
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from tfpkg._native import libraries
from tfpkg._native.arrays import address
from tfpkg._native.extension import ffi, lib
from tfpkg._native.lifecycle import Handle
from tfpkg._util.lazy import lazy
from tfpkg.errors import ModelError
from tfpkg.lite._capi.log import Log
from tfpkg.lite._format.custom_names import is_list_op, needs_tensorflow
from tfpkg.lite._format.op_names import builtin_name
from tfpkg.lite._format.schema import CUSTOM, TENSOR_IS_VARIABLE, Entry, Schema

# These may keep state in a tensor, as may a custom op.
_RECURRENT_OPS = ("LSTM", "RNN", "SVDF", "CUSTOM")
# A second interpreter would repeat the first's values.
_RANDOM_OPS = frozenset({"RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM", "MULTINOMIAL"})


class ModelFile:
    """The model's bytes, and the native model over them. Only a repair copies the bytes.

    With `outputs`, the model gives those inner tensors. With `preserve_all`, every tensor can be
    read after a run. `schema` is the model as its user knows it, and `running` is the model as Lite
    runs it, which may have more nodes, tensors and outputs.
    """

    def __init__(
        self,
        data: memoryview,
        name: str,
        outputs: Sequence[str] | None = None,
        *,
        preserve_all: bool = False,
    ) -> None:
        self.name = name
        self.views: weakref.WeakSet[Any] = weakref.WeakSet()  # From `Interpreter.tensor`.
        self.api = libraries.lite()
        self.refused: dict[str, str] = {}  # Ops that no repair could help, each with the reason.
        self._handles: list[Handle] = []  # The file's, then one for each repaired copy.
        try:
            self.schema = self._adopt(data)
            self._repair(outputs, preserve_all)
            self._survey()
        except BaseException as error:
            self.close()
            if isinstance(error, IndexError):
                raise self.damaged(str(error)) from None
            raise

    @property
    def entries(self) -> Mapping[str, Entry]:
        """The signatures. A model that has none gets its main graph as the default."""
        return self.schema.signatures or {"serving_default": self.schema.main}

    @lazy
    def has_variable_tensors(self) -> bool:
        """Whether a recurrent op keeps its state in a tensor. Most models are spared the search."""
        recurrent = any(name.endswith(_RECURRENT_OPS) for name in self.builtins)
        return recurrent and self.schema.any_tensor(TENSOR_IS_VARIABLE)

    @property
    def stateful(self) -> bool:
        """Whether a run depends on the runs before it."""
        return self.has_stateful_ops or self.has_variable_tensors

    @contextmanager
    def expecting_damage(self) -> Iterator[None]:
        """Explain the error of code that follows an index out of the model."""
        try:
            yield
        except IndexError as error:
            raise self.damaged(str(error)) from None

    def damaged(self, cause: str) -> ModelError:
        """The error for bytes that do not hold together."""
        return ModelError(
            f"{self.name} is a truncated or damaged TensorFlow Lite model ({cause}); "
            "copy or download it again"
        )

    def close(self) -> None:
        """Let go of the bytes, unless a view from `Interpreter.tensor` may point into them."""
        for handle in () if self.views else reversed(self._handles):
            handle.close()

    def _adopt(self, data: memoryview) -> Schema:
        """Verify some bytes, and make them the ones that run."""
        data, log = data[:], Log()  # A view of our own, which close() releases.
        # Not ffi.from_buffer: older Pythons crash when they collect a cycle that holds one.
        start = ffi.cast("void *", address(np.frombuffer(data, np.uint8)))
        pointer = lib.tfpkg_create_model(start, len(data), log.buffer)
        if not pointer:
            data.release()
            raise self.damaged(log.take())
        self.handle = Handle(pointer, partial(_delete, data), "the model")
        self._handles.append(self.handle)
        self.running = Schema(data)
        return self.running

    def _repair(self, outputs: Sequence[str] | None, preserve_all: bool) -> None:
        if files := self.schema.external_files():
            raise ModelError(
                f"{self.name} keeps its weights in external buffers, {files}, which Lite's C API "
                "cannot load; export the model with its weights inside the file"
            )
        self.schema.require_outputs_written()
        if outputs is not None:
            from tfpkg.lite._repairs import inner_outputs

            self.schema = self._adopt(inner_outputs.select(self.schema, self.entries, outputs))
            for key, entry in self.schema.signatures.items():  # The schema sorts them by name.
                in_order = {name: entry.outputs[name] for name in outputs}
                self.schema.signatures[key] = entry._replace(outputs=in_order)
        if any(is_list_op(code.custom_name) for code in self.schema.op_codes if code.custom_name):
            from tfpkg.lite._repairs import tensor_lists

            self.refused = tensor_lists.obstacles(self.running)
            if not self.refused:
                self._adopt(tensor_lists.repair(self.running))
        if preserve_all:
            from tfpkg.lite._repairs import inner_outputs

            self._adopt(inner_outputs.preserve_all(self.running, self.schema))

    def _survey(self) -> None:
        self.custom_ops = [code for code in self.running.op_codes if code.builtin == CUSTOM]
        self.builtins = builtins = {builtin_name(code.builtin) for code in self.schema.op_codes}
        self.needs_tensorflow = any(needs_tensorflow(code.custom_name) for code in self.custom_ops)
        self.has_resource_variables = assigns = self.has_flex_state = False
        self.has_variable_handles = "VAR_HANDLE" in builtins
        if self.needs_tensorflow or self.has_variable_handles:
            from tfpkg.lite._format.effects import effects

            self.has_resource_variables, assigns, self.has_flex_state = effects(self.schema)
        # State that only a new interpreter forgets.
        self.has_stateful_ops = assigns or self.has_flex_state or bool(builtins & _RANDOM_OPS)


def _delete(data: memoryview, pointer: Any) -> None:
    lib.TfLiteModelDelete(pointer)
    data.release()  # The caller may now close its mmap, or resize its bytearray.

"""One native interpreter, whose settings never change. Only `Runner` uses it, in its turn."""

from __future__ import annotations

import math
import mmap
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tfpkg._native.arrays import STRING, widen_heap
from tfpkg._native.extension import ffi, lib
from tfpkg._native.lifecycle import Handle
from tfpkg._tensor_spec import fits
from tfpkg._util.lazy import lazy
from tfpkg.errors import (
    InternalError,
    ModelError,
    OutOfRangeError,
    ResourceExhaustedError,
    UnimplementedError,
)
from tfpkg.lite._capi import tensor_io, xnnpack_delegate
from tfpkg.lite._capi.log import Log, ShapeError
from tfpkg.lite._capi.model_file import ModelFile
from tfpkg.lite._format.schema import CUSTOM, GRAPH_OUTPUTS, Entry, decode_name, encode_name

if TYPE_CHECKING:
    from tfpkg.lite._delegate import Delegate

_ACCELERATORS = {"TfLiteXNNPackDelegate": "xnnpack", "TfLiteNnapiDelegate": "nnapi"}
_SPARE_BYTES = 8 << 20


class Settings(NamedTuple):
    """What an interpreter is made with."""

    threads: int = 1
    xnnpack: bool = True
    nnapi: bool = False
    delegates: tuple[Delegate, ...] = ()
    profiler: Any = None
    weights: xnnpack_delegate.SharedWeights | None = None


class Node(NamedTuple):
    """A node of the execution plan. The pointer holds only until a delegate is applied."""

    context: Any
    pointer: Any
    registration: Any

    @property
    def name(self) -> str:
        """The name of a custom op or of a delegate's kernel."""
        name = self.registration.custom_name
        return decode_name(ffi.string(name)) if name else ""

    @property
    def unresolved(self) -> bool:
        """Whether nothing implements the op."""
        return not (self.pointer.delegate or self.registration.prepare or self.registration.init)

    @property
    def inputs(self) -> tuple[int, ...]:
        """The indices of the node's input tensors; -1 for an absent one."""
        return tensor_io.items(self.pointer.inputs)

    @property
    def outputs(self) -> tuple[int, ...]:
        """The indices of the node's output tensors."""
        return tensor_io.items(self.pointer.outputs)

    @property
    def options(self) -> bytes:
        """A custom op's options."""
        data, size = self.pointer.custom_initial_data, self.pointer.custom_initial_data_size
        return bytes(ffi.buffer(data, size)) if data else b""


class NativeInterpreter:
    """A native interpreter, and everything that has to outlive it."""

    def __init__(
        self, model: ModelFile, settings: Settings, log: Log, kernels: Mapping[str, Any]
    ) -> None:
        self.model, self.settings, self.log = model, settings, log
        self.api = model.api
        self.allocated: dict[int, Entry] = {}  # By subgraph.
        self.resized: dict[tuple[int, int], tuple[Entry, tuple[int, ...]]] = {}
        self.kept: dict[object, object] = {}  # Python objects that the interpreter points at.
        self.lists = ffi.new("tfpkg_lists *")
        # Called once the interpreter is gone, so none may refer to this object.
        self.cleanups: list[Callable[[], None]] = [partial(lib.tfpkg_free_lists, self.lists)]
        self._runners: dict[str | None, Any] = {}
        self.xnnpack: list[Any] = []  # Its delegate, once it has been offered the model.
        self._accelerated = False
        count = len(model.schema.hidden)
        self.probe = ffi.new("tfpkg_probe *", {"capacity": count, "contexts": count})
        # Kernels are left out: one may refer to its interpreter, which could then never be freed.
        needed = [log, self.probe, settings]
        _require_spare_memory()
        with model.handle as native_model:
            self.pointer = self._create(native_model, kernels, needed)
            delete = partial(_delete, self._runners, self.xnnpack, needed, self.cleanups)
            self.handle = Handle(self.pointer, delete, "the interpreter", parent=model.handle)
        self.probe.capacity = self.probe.count
        lib.tfpkg_guard_kernels(self.probe)
        seen = iter(self.probe.contexts[0 : self.probe.count])
        self.contexts = [None if hidden else next(seen) for hidden in model.schema.hidden]

    @lazy
    def suits_xnnpack(self) -> bool:
        """Whether XNNPACK is to be offered the model, whenever no input is empty."""
        model = self.model
        if not (self.settings.xnnpack and xnnpack_delegate.is_offered(self.api)):
            return False
        if self._outputs_unpacked_weights():
            return False
        # XNNPACK writes a variable's larger value past the end of its memory. And an empty input
        # needs a new interpreter, which would not have the state that Flex ops hold.
        return not (
            model.has_flex_state or (model.has_resource_variables and self._has_open_axes())
        )

    def tensor(self, subgraph: int, index: int) -> Any:
        """A pointer to a tensor, which holds until the next allocation or invoke."""
        context = self.context(subgraph)
        if not 0 <= index < context.tensors_size:
            raise OutOfRangeError(
                f"there is no tensor {index}; the indices run from 0 to {context.tensors_size - 1}"
            )
        return context.tensors + index

    def context(self, subgraph: int) -> Any:
        """A subgraph's TfLiteContext."""
        if not 0 <= subgraph < len(self.contexts):
            raise OutOfRangeError(
                f"there is no subgraph {subgraph}; the model has {len(self.contexts)}"
            )
        if self.contexts[subgraph] is None:
            raise UnimplementedError(f"subgraph {subgraph} is for validation, and Lite hides it")
        return self.contexts[subgraph]

    def runner(self, entry: Entry) -> Any:
        """The signature runner for an entry; NULL on the main graph, which needs none."""
        if entry.subgraph == 0:
            return ffi.NULL
        if entry.key not in self._runners:
            self.api.require("TfLiteInterpreterGetSignatureRunner", f"the signature {entry.key!r}")
            key = encode_name(str(entry.key))
            runner = self.api.TfLiteInterpreterGetSignatureRunner(self.pointer, key)
            if not runner:
                raise self.model.damaged(f"its signature {entry.key!r} cannot be opened")
            self._runners[entry.key] = runner
        return self._runners[entry.key]

    def addresses(self, entry: Entry) -> list[int]:
        """The interpreter, an entry's runner and context, and the probe, as C takes them."""
        pointers = self.pointer, self.runner(entry), self.context(entry.subgraph), self.probe
        return [int(ffi.cast("uintptr_t", pointer)) for pointer in pointers]

    def plan(self, context: Any) -> Iterator[tuple[int, Any, Any]]:
        """The index, node and registration of each step that a subgraph would run now."""
        order = ffi.new("TfLiteIntArray **")
        node, registration = ffi.new("TfLiteNode **"), ffi.new("TfLiteRegistration **")
        self.probe.execution_plan(context, order)
        for index in tensor_io.items(order[0]):
            self.probe.node(context, index, node, registration)
            yield index, node[0], registration[0]

    def node(self, context: Any, index: int) -> Node | None:
        """A subgraph's node, even if a delegate has taken it. None if there is no such node."""
        node, registration = ffi.new("TfLiteNode **"), ffi.new("TfLiteRegistration **")
        if self.probe.node(context, index, node, registration):
            self.log.clear()
            return None
        return Node(context, node[0], registration[0])

    def nodes(self) -> Iterator[Node]:
        """The custom ops and delegate kernels that would run now."""
        for context in filter(None, self.contexts):
            for _, node, op in self.plan(context):
                if op.builtin_code == CUSTOM or node.delegate:
                    yield Node(context, node, op)

    def accelerator(self) -> str:
        """What runs the model; of several delegates, the one that had first pick."""
        names = {node.name or "delegate" for node in self.nodes() if node.pointer.delegate}
        found = sorted(_ACCELERATORS.get(name, name) for name in names)
        return min(found, key="xnnpack".__eq__, default="cpu")

    def apply_delegates(self) -> None:
        """Hand the user's delegates their ops."""
        for position, delegate in enumerate(self.settings.delegates):
            self.api.require("TfLiteInterpreterModifyGraphWithDelegate", "a delegate")
            with delegate._handle as address:
                pointer = ffi.cast("TfLiteDelegate *", address)
            if self.api.TfLiteInterpreterModifyGraphWithDelegate(self.pointer, pointer):
                raise InternalError(f"delegate {position} refused the model: {self.log.take()}")

    def accelerate(self) -> None:
        """Apply XNNPACK, once. As in Google's interpreter it comes late, to see resized inputs."""
        first, self._accelerated = not self._accelerated, True
        # On an empty tensor XNNPACK crashes, or leaves its outputs' shapes uninitialised.
        if not (first and self.suits_xnnpack) or any(0 in s for _, s in self.resized.values()):
            return
        widen_heap(self.model.running.data.nbytes * 3 // 2)  # For packed weights and tensors.
        if delegate := xnnpack_delegate.create(self.settings.threads, self.settings.weights):
            self.xnnpack.append(delegate)
            # Where it declines, the built-in kernels run; a real fault recurs in allocate().
            self.api.TfLiteInterpreterModifyGraphWithDelegate(self.pointer, delegate)
            self.log.clear()

    def resize(self, entry: Entry, index: int, shape: tuple[int, ...]) -> None:
        """Give one of an entry's inputs a shape that `check_resize` has passed."""
        tensor = self.tensor(entry.subgraph, index)
        runner = self.runner(entry)
        self.allocated.pop(entry.subgraph, None)
        self.resized[entry.subgraph, index] = entry, shape
        self.log.clear()
        if runner:
            name = next(name for name, port in entry.inputs.items() if port == index)
            failed = lib.tfpkg_resize_runner_input(
                runner, encode_name(name), self.context(entry.subgraph), tensor, shape, len(shape)
            )
        else:
            position = list(self.model.schema.main.inputs.values()).index(index)
            failed = self.api.TfLiteInterpreterResizeInputTensor(
                self.pointer, position, shape, len(shape)
            )
        if failed:
            self.resized[entry.subgraph, index] = entry, tensor_io.shape_of(tensor)
            raise ShapeError(f"cannot resize an input to {list(shape)}: {self.log.take()}")

    def allocate(self, entry: Entry) -> bool:
        """Plan and allocate an entry's tensors for the present input shapes, if Lite can.

        If not, the log says why.
        """
        _require_spare_memory()
        self.log.clear()
        self.accelerate()
        for index in entry.inputs.values():
            tensor = self.tensor(entry.subgraph, index)
            # Kernels trust a string tensor to hold as many strings as its shape says.
            if tensor.type == lib.kTfLiteString and not tensor_io.holds_its_strings(tensor):
                blanks = np.full(tensor_io.shape_of(tensor), b"", STRING)
                tensor_io.write(self.context(entry.subgraph), tensor, blanks)
        if runner := self.runner(entry):
            failed = self.api.TfLiteSignatureRunnerAllocateTensors(runner)
        else:
            failed = self.api.TfLiteInterpreterAllocateTensors(self.pointer)
        if not failed:
            self.allocated[entry.subgraph] = entry
        return not failed

    def invoke(self, entry: Entry) -> bool:
        """Run an allocated entry, with none of `LiteCall`'s care. False is a failure."""
        if runner := self.runner(entry):
            return not self.api.TfLiteSignatureRunnerInvoke(runner)
        return not self.api.TfLiteInterpreterInvoke(self.pointer)

    def _create(self, native_model: Any, kernels: Mapping[str, Any], needed: list[Any]) -> Any:
        api = self.api
        with ExitStack() as cleanup:
            options = api.TfLiteInterpreterOptionsCreate()
            cleanup.callback(api.TfLiteInterpreterOptionsDelete, options)
            api.TfLiteInterpreterOptionsSetNumThreads(options, self.settings.threads)
            lib.tfpkg_report_errors(options, self.log.buffer)
            lib.tfpkg_add_probe(options, self.probe)
            if self.settings.profiler:
                lib.tfpkg_attach_profiler(options, self.settings.profiler)
            if self.settings.nnapi:
                api.TfLiteInterpreterOptionsSetUseNNAPI(options, True)
            if api.has("TfLiteInterpreterOptionsEnableCancellation"):
                api.TfLiteInterpreterOptionsEnableCancellation(options, True)
            for code in self.model.custom_ops:
                if code.custom_name in kernels:
                    api.require("TfLiteInterpreterOptionsAddCustomOp", f"the op {code.custom_name}")
                    needed.append(ffi.new("char[]", encode_name(code.custom_name)))
                    api.TfLiteInterpreterOptionsAddCustomOp(
                        options, needed[-1], kernels[code.custom_name], code.version, code.version
                    )
            self.log.clear()
            pointer = api.TfLiteInterpreterCreate(native_model, options)
        if not pointer:
            raise ModelError(
                f"TensorFlow Lite {api.library.version} refuses {self.model.name}: "
                f"{self.log.take()}"
            )
        return pointer

    def check_resize(self, subgraph: int, index: int, shape: tuple[int, ...]) -> None:
        """Refuse the shapes that Lite would take, and then crash on or cut short."""
        tensor = self.tensor(subgraph, index)
        if min(shape, default=0) < 0 or math.prod(filter(None, shape)) > tensor_io.MOST_ELEMENTS:
            raise ShapeError(
                f"{tensor_io.label(tensor)} cannot have the shape {list(shape)}: no size may be "
                f"negative, and a tensor holds at most {tensor_io.MOST_ELEMENTS:,} values"
            )
        if not self.model.stateful or self.model.schema.rank_is_unknown(subgraph, index):
            return
        if self.model.has_resource_variables:  # The variables' sizes are compiled in.
            require_open_axes(tensor, shape, "in a model with variables, a resize")
        if len(shape) != tensor.dims.size:  # Recurrent ops do not check it.
            raise ShapeError(
                f"{tensor_io.label(tensor)} has {tensor.dims.size} axes and cannot become "
                f"{list(shape)}: a stateful model's inputs keep their number of axes"
            )

    def _outputs_unpacked_weights(self) -> bool:
        return any(
            lib.tfpkg_is_unpacked_weights(self.probe, context, index)
            for subgraph, context in enumerate(self.contexts)
            if context is not None
            for index in self.model.running.graph(subgraph).numbers(GRAPH_OUTPUTS)
        )

    def _has_open_axes(self) -> bool:
        schema = self.model.schema
        return any(
            -1 in tensor_io.signature_of(self.tensor(entry.subgraph, index))
            or schema.rank_is_unknown(entry.subgraph, index)
            for entry in schema.all_entries
            for index in entry.inputs.values()
        )


def require_open_axes(tensor: Any, shape: tuple[int, ...], what: str) -> None:
    """Raise unless a shape differs from the tensor's only where the model left it open."""
    allowed = tensor_io.signature_of(tensor)
    if not fits(shape, [None if size < 0 else size for size in allowed]):
        raise ShapeError(
            f"{tensor_io.label(tensor)} is {list(allowed)} and cannot become {list(shape)}: {what} "
            "changes only the axes marked -1"
        )


def _require_spare_memory() -> None:
    """Lite checks that it gets its tensors' memory, but aborts if a small allocation fails."""
    try:
        mmap.mmap(-1, _SPARE_BYTES).close()
    except OSError:
        raise ResourceExhaustedError(
            "there is too little memory left to prepare the model"
        ) from None


def _delete(
    runners: dict[Any, Any],
    xnnpack: list[Any],
    needed: list[Any],
    cleanups: list[Callable[[], None]],
    pointer: Any,
) -> None:
    for runner in runners.values():
        lib.TfLiteSignatureRunnerDelete(runner)
    lib.TfLiteInterpreterDelete(pointer)
    for delegate in xnnpack:
        lib.TfLiteXNNPackDelegateDelete(delegate)
    while cleanups:
        cleanups.pop()()
    needed.clear()

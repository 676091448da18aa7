"""8-bit forms of a Lite model. libtensorflow quantises; this tells it where, and to what range."""

from __future__ import annotations

from collections.abc import Collection, Sequence

import numpy as np

from tfpkg._conversion import converter
from tfpkg._conversion.trials import Trial
from tfpkg._jobs import progress
from tfpkg.errors import ConversionError
from tfpkg.lite._format import schema as field
from tfpkg.lite._format.editing import TENSOR, Draft, Table
from tfpkg.lite._format.schema import Schema
from tfpkg.lite._format.subgraphs import FLOAT32, INT8, Op, Subgraph, inner_tensors, subgraphs
from tfpkg.model import load

Place = tuple[int, int]
"""A subgraph, and the index of a tensor in it."""

_RANGE = "**"  # The first fields of a tensor's quantisation: its lowest and highest values.
_LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "TRANSPOSE_CONV", "FULLY_CONNECTED")
# XNNPACK has no kernel for these with 8-bit weights and float inputs, and Lite's is very slow.
_FLOAT_ONLY_LAYERS = ("DEPTHWISE_CONV_2D", "TRANSPOSE_CONV")
_DEQUANTIZE_BY_CHANNEL = 5  # The op's version.


class Calibrated:
    """A float model, and the range that each of its tensors took on some calls.

    What runs in a loop or a branch, or in a signature that was not called, has no range.
    """

    def __init__(self, data: bytes, trials: Sequence[Trial]) -> None:
        self._schema = schema = Schema(memoryview(data))
        self._graphs = subgraphs(schema)
        self._ranges: dict[Place, tuple[float, float]] = {}
        for key in schema.signatures:
            if calls := [trial for trial in trials if trial.signature == key]:
                self._observe(data, key, calls)
        self.layers = [
            places
            for number, graph in enumerate(self._graphs)
            for op in graph.ops
            if op.name in _LAYERS and len(places := self._ranged(number, op)) > 1
        ]
        """For each op with weights, in order, its input and its output."""

    def whole(self) -> bytes:
        """The model with every op in int8 that can be."""
        if not self._ranges:
            raise ConversionError(
                "the examples give no float32 tensor a range, so none can be int8"
            )
        return self._quantized(self._ranges)

    def partly(self, chosen: Collection[int]) -> bytes:
        """The model with these `layers` in int8, and what lies directly between two of them."""
        places = {place for number in chosen for place in self.layers[number]}
        for number, layer in enumerate(self.layers):
            if number not in chosen and places.issuperset(layer):
                places.remove(layer[-1])  # The quantiser takes any op whose tensors have ranges.
        return self._quantized(places)

    def _quantized(self, places: Collection[Place]) -> bytes:
        draft = Draft(self._schema)
        for number, index in places:
            ends = (np.array([end], "<f4") for end in self._ranges[number, index])
            changes = {field.TENSOR_QUANTIZATION: Table(_RANGE, dict(enumerate(ends)))}
            tensors = draft.graphs[number].tensors
            tensors[index] = Table(TENSOR, changes, tensors[index])
        return converter.quantize(bytes(draft.write()))

    def _observe(self, data: bytes, key: str, trials: Sequence[Trial]) -> None:
        entry = self._schema.signatures[key]
        wanted = _activations(self._graphs[entry.subgraph])
        inner = {k: t.tensor for k, t in inner_tensors(self._schema, entry).items()}
        if not (names := [name for name, index in inner.items() if index in wanted]):
            return
        peaks: dict[int, list[tuple[float, float]]] = {}
        with load(data, signature=key, outputs=names, state="carry") as model:
            for trial in progress.steps("Calibrating", trials):
                for ports, arrays in (entry.inputs, trial.inputs), (inner, model(trial.inputs)):
                    for name, array in arrays.items():
                        if (index := ports[name]) in wanted:
                            ends = array.min(initial=0), array.max(initial=0)
                            peaks.setdefault(index, []).append(ends)
        for index, each in peaks.items():
            low, high = (_with_headroom(side) for side in zip(*each, strict=True))
            if 0 < high - low < np.finfo("f").max:
                self._ranges[entry.subgraph, index] = low, high

    def _ranged(self, subgraph: int, op: Op) -> list[Place]:
        places = ((subgraph, index) for index in (*op.inputs, *op.outputs))
        return [place for place in places if place in self._ranges]


def _with_headroom(peaks: Sequence[float]) -> float:
    """One end of a range, from where each call reached.

    One new call in n + 1 goes beyond all of n, and a clipped value costs far more than a coarser
    step. So the end moves out by as much as the calls differ, and by less the more there are.
    """
    furthest, usual = float(max(peaks, key=abs)), sum(map(float, peaks)) / len(peaks)
    return furthest + (furthest - usual) * min(2, 24 / len(peaks))


def _activations(graph: Subgraph) -> set[int]:
    """The float tensors that depend on the inputs' values. A size must stay exact, in any range.

    What is computed only for its shape, as a loop's first step is, is left out too. It shares the
    loop's weights, which the file would then hold in both types.
    """
    found, used = set(graph.inputs), set(graph.outputs)
    for op in reversed(graph.ops):
        if op.name != "SHAPE" and not (op.outputs and used.isdisjoint(op.outputs)):
            used.update(op.inputs)
    for op in graph.ops:
        if op.name != "SHAPE" and not found.isdisjoint(op.inputs):
            found.update(op.outputs)
    return found & used & graph.of_type(FLOAT32)


def with_fast_kernels(data: bytes) -> bytes:
    """A model with 8-bit weights, in which Lite widens those that only float kernels run fast."""
    draft, changed = Draft(Schema(memoryview(data))), False
    for graph in draft.graphs:
        narrow, ops = graph.of_type(INT8), list[Op]()
        for op in graph.ops:
            is_slow = op.name in _FLOAT_ONLY_LAYERS and op.inputs[1] in narrow
            if is_slow and op.outputs[0] not in narrow:
                weights, changed = op.inputs[1], True
                shape = {field.TENSOR_SHAPE: graph.tensors[weights].numbers(field.TENSOR_SHAPE)}
                op.inputs[1] = graph.add(Table(TENSOR, {**shape, field.TENSOR_TYPE: FLOAT32}))
                ops.append(Op("DEQUANTIZE", [weights], [op.inputs[1]]))
            ops.append(op)
        graph.ops = ops
    draft.add_code("DEQUANTIZE", _DEQUANTIZE_BY_CHANNEL)
    return bytes(draft.write()) if changed else data

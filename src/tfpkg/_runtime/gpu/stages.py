"""Cuts a signature into stages, which the CPU and the GPU run in turn, and writes them as models.

The GPU gets only ops that are known to give the CPU's answers, on tensors whose shapes follow from
the shapes of the inputs. All else stays on tfpkg's own Lite, with its checks and its custom ops.
"""

from __future__ import annotations

import copy
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from tfpkg._native.arrays import Array
from tfpkg._runtime.gpu.ops import Forms, is_opaque, sizing_operands
from tfpkg.lite._format import schema as fields
from tfpkg.lite._format.editing import TENSOR, Draft, Table
from tfpkg.lite._format.schema import Entry, Schema
from tfpkg.lite._format.subgraphs import INT8, Op, Subgraph


class Stage(NamedTuple):
    """Some ops, with the tensors that they take from earlier stages and leave for later ones."""

    on_gpu: bool
    ops: list[Op]
    inputs: list[int]
    outputs: list[int]


class Stages:
    """One signature, in stages.

    A tensor is *fixed* if constants and the inputs' shapes settle its value, as they do for the
    arithmetic on shapes in a model with an open batch. The GPU gets such tensors as constants.
    """

    def __init__(self, schema: Schema, entry: Entry) -> None:
        self._schema, self._entry = schema, entry
        self._graph = graph = Subgraph(schema, entry.subgraph)
        made = {index for op in graph.ops for index in op.outputs}
        self._stored = {-1, *range(len(graph.tensors))} - made - set(graph.inputs)
        self._unpacking: list[Op] = []  # Each stage unpacks the weights that it uses.
        self.fixed = set(self._stored)
        self.obstacle: str | None = None
        """Why the signature is not for a GPU, if it is not."""
        numbered = self._number()
        self.all: list[Stage] = []
        needed = set(entry.outputs.values())
        for number in sorted(numbered, reverse=True):
            self.all.insert(0, self._stage(number % 2 == 1, numbered[number], needed))
            needed |= set(self.all[0].inputs)
        varying = map(self._varying, self.all)
        self.steps = [each for each in varying if each.outputs or (each.ops and not each.on_gpu)]
        """What a call runs, once the fixed tensors are known."""
        if not (self.obstacle or any(stage.on_gpu for stage in self.steps)):
            names = sorted({op.name for op in graph.ops})
            self.obstacle = (
                f"a GPU takes float32 ops of known shapes, and it has none among {names}"
            )

    def _number(self) -> dict[int, list[Op]]:
        """Put each op in the first stage that can run it. The odd stages are the GPU's."""
        graph, last = self._graph, 2 * len(self._graph.ops) + 2
        shape = partial(self._schema.declared_shape, self._entry.subgraph)
        forms = Forms(graph, shape)
        numbered: dict[int, list[Op]] = defaultdict(list)
        stage_of: dict[int, int] = defaultdict(int)
        sized_by_data: dict[int, str] = {}
        needed = graph.upstream(self._entry.outputs.values())
        for op in graph.ops:
            if op.name == "DEQUANTIZE" and self._stored.issuperset(op.inputs):
                self._unpacking.append(op)
                self._stored.update(op.outputs)
                self.fixed.update(op.outputs)
                continue
            number = max((stage_of[index] for index in op.inputs), default=0)
            causes = [sized_by_data[index] for index in op.inputs if index in sized_by_data]
            if number != last and not self.fixed.issuperset(sizing_operands(op)):
                causes.append(op.name)
            sized_by_data |= dict.fromkeys(op.outputs if causes else (), "".join(causes[:1]))
            if causes or number == last or is_opaque(op) or needed.isdisjoint(op.outputs):
                number = last
            elif op.name in ("SHAPE", "RANK") or self.fixed.issuperset(op.inputs):
                self.fixed.update(op.outputs)
            elif forms.suits_gpu(op, self.fixed) != number % 2:
                number += 1
            numbered[number].append(op)
            stage_of.update(dict.fromkeys(op.outputs, number))
        for name, index in self._entry.outputs.items():
            if index in sized_by_data and ((declared := shape(index)) is None or None in declared):
                self.obstacle = (
                    f"the shape of its output {name!r} depends on the data, "
                    f"at op {sized_by_data[index]}"
                )
            if index in self._stored:
                numbered[last] += []
        return numbered

    def _stage(self, on_gpu: bool, ops: list[Op], needed: set[int]) -> Stage:
        made = {index for op in ops for index in op.outputs}
        stored = set() if self.all else needed & self._stored  # A constant may be an output.
        outputs = made & (needed | self.fixed) | stored
        return Stage(on_gpu, ops, _inputs(ops, self._stored), sorted(outputs))

    def _varying(self, stage: Stage) -> Stage:
        known = self.fixed - self._stored
        ops = [op for op in stage.ops if not op.outputs or not known.issuperset(op.outputs)]
        inputs = _inputs(ops, self.fixed if stage.on_gpu else self._stored)
        return Stage(stage.on_gpu, ops, inputs, sorted(set(stage.outputs) - known))

    def count_ops(self) -> int:
        """How many ops each call runs, on either side."""
        return sum(len(self._with_unpacking(stage)) for stage in self.steps)

    def growth(self) -> float:
        """How many times as large as the inputs the largest tensor is, at the stored shapes."""
        shapes = [tensor.numbers(fields.TENSOR_SHAPE) or [1] for tensor in self._graph.tensors]
        padded = (  # The GPU keeps the last axis in fours.
            math.prod(shape[:-1]) * -(shape[-1] // -4) * 4
            for index, shape in enumerate(shapes)
            if index not in self._stored
        )
        return max(1, max(padded) / max(1, sum(math.prod(shapes[i]) for i in self._graph.inputs)))

    def has_8_bit_weights(self) -> bool:
        """Whether an op of the GPU's multiplies floats by integers."""
        read = {i for stage in self.all if stage.on_gpu for op in stage.ops for i in op.inputs}
        return not read.isdisjoint(self._graph.of_type(INT8))

    def write(
        self, stages: Sequence[Stage], values: Mapping[int, Array] | None = None
    ) -> memoryview:
        """A model with a signature for each stage.

        With the `values` that a run gave, it is a model for those shapes alone.
        """
        draft = Draft(self._schema)
        # Some of the metadata describes the subgraphs that are gone.
        draft.signatures, draft.metadata = [], []
        if any(is_opaque(op) for stage in stages for op in stage.ops):  # Ops call them by number.
            for entry in self._schema.all_entries:
                draft.graphs[entry.subgraph] = self._part([], [], [], [])
        else:
            draft.graphs = []
        for stage in stages:
            ops = self._with_unpacking(stage)
            used = {index for op in ops for index in (*op.inputs, *op.outputs)}
            order = sorted(used.union(stage.outputs) - {-1})
            part = self._part(order, ops, stage.inputs, stage.outputs)
            if values is not None:
                part.tensors = [self._fixed(index, values, draft) for index in order]
            sides = part.inputs, part.outputs
            ports = ({f"{n:06}": index for n, index in enumerate(side)} for side in sides)
            draft.signatures.append(Entry(f"{len(draft.signatures):06}", len(draft.graphs), *ports))
            draft.graphs.append(part)
        return draft.write()

    def _part(self, tensors: list[int], ops: list[Op], *ports: list[int]) -> Subgraph:
        """A subgraph of these tensors alone, numbered anew."""
        new = ({-1: -1} | {index: position for position, index in enumerate(tensors)}).__getitem__
        part = copy.copy(self._graph)
        part.fields, part.tensors = None, [part.tensors[index] for index in tensors]
        part.inputs, part.outputs = ([*map(new, side)] for side in ports)
        part.ops = [
            op._replace(inputs=[*map(new, op.inputs)], outputs=[*map(new, op.outputs)])
            for op in ops
        ]
        return part

    def _with_unpacking(self, stage: Stage) -> list[Op]:
        read = {*stage.outputs, *(index for op in stage.ops for index in op.inputs)}
        weights = self._graph.upstream(read & self._stored)
        return [op for op in self._unpacking if op.outputs[0] in weights] + stage.ops

    def _fixed(self, index: int, values: Mapping[int, Array], draft: Draft) -> Table:
        changes: dict[int, Any] = {fields.TENSOR_SIGNATURE: None}
        if index in values:
            changes[fields.TENSOR_SHAPE] = list(values[index].shape)
            if index in self.fixed:
                changes[fields.TENSOR_BUFFER] = draft.add_buffer(values[index].tobytes())
        return Table(TENSOR, changes, self._graph.tensors[index])


def _inputs(ops: list[Op], constants: set[int]) -> list[int]:
    made = {index for op in ops for index in op.outputs}
    return sorted({index for op in ops for index in op.inputs} - made - constants)

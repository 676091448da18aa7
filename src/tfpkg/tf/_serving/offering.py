"""The ways to call a model that its signatures and its saved functions offer."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import groupby, takewhile
from typing import Any, NamedTuple

from tfpkg._native.arrays import Array, convert
from tfpkg._tensor_spec import TensorSpec, tensor_name
from tfpkg.errors import InvalidArgumentError, ModelError
from tfpkg.tf._analysis import dataflow
from tfpkg.tf._capi import datatypes
from tfpkg.tf._loading.programs import Program
from tfpkg.tf._loading.saved_functions import Form, Function
from tfpkg.tf._messages import nests
from tfpkg.tf._messages.nests import Composite, Slot

_INTERNAL = {"__saved_model_init_op", "__saved_model_train_op"}
_SPARSE_PARTS = ("indices", "values", "dense_shape")


class Group(NamedTuple):
    """A ragged or sparse input, and the names of the inputs that are its parts."""

    spec: Composite
    parts: tuple[str, ...]


@dataclass(eq=False)
class Offer:
    """The tensors that one signature, or one trace of a function, feeds and fetches."""

    inputs: dict[str, TensorSpec]
    outputs: dict[str, TensorSpec]
    groups: dict[str, Group] = field(default_factory=dict)
    defaults: dict[str, Array] = field(default_factory=dict)
    """The values that the signature records for the inputs that are left out."""
    targets: list[str] = field(default_factory=list)
    """The nodes to run for their effect."""
    unused: dict[str, TensorSpec] = field(default_factory=dict)
    """The inputs that no output needs. A caller may give them, to no effect."""
    refusal: ModelError | None = None
    """Why the offer cannot run."""
    keys: dict[Slot | Composite, str] = field(default_factory=dict)
    """For a trace, the name of the input for each leaf of its arguments."""
    function: Function | None = None
    traces: dict[str, Offer] = field(default_factory=dict)
    """For a function, which shows its usual trace, the offer of each trace by its name."""

    def require_runnable(self) -> None:
        """Raise if the offer cannot run."""
        if self.refusal:
            raise type(self.refusal)(*self.refusal.args)

    @property
    def fetches(self) -> list[str]:
        """The names of the outputs' tensors."""
        return [info.name for info in self.outputs.values()]

    @property
    def ends(self) -> list[str]:
        """All that a run computes: the fetches and the targets."""
        return [*self.fetches, *self.targets]

    @property
    def feeds(self) -> list[str]:
        """The names of the inputs' tensors."""
        return [info.name for info in self.inputs.values()]


def of_signatures(program: Program) -> dict[str, Offer]:
    """An offer for each SignatureDef."""
    offers, signatures = {}, program.meta_graph.signature_def
    for key in sorted(signatures.keys() - _INTERNAL):
        saved = signatures[key]
        offers[key] = offer = Offer(_specs(saved.inputs), _specs(saved.outputs))
        if program.format == "keras":  # A signature has no order, and a Keras model has.
            order = program.collected("ports")
            offer.inputs, offer.outputs = (
                dict(sorted(specs.items(), key=lambda item: order.index(item[1].name[:-2])))
                for specs in (offer.inputs, offer.outputs)
            )
        offer.defaults = {name: nests.array_of(value) for name, value in saved.defaults.items()}
        offer.groups = dict(_declared_groups(saved.inputs, offer.inputs))
        if program.objects.nodes:
            offer.groups.update(_flattened_groups(program, offer.inputs))
    return offers


def of_function(program: Program, function: Function, scope: str) -> Offer:
    """Add the nodes that call each trace of a function, under `scope`."""
    traces: dict[str, Offer] = {}
    for form in function.forms:
        if form.trace.name not in traces:
            traces[form.trace.name] = _of_trace(program, form, f"{scope}_{len(traces)}")
    return replace(traces[function.usual_form().trace.name], function=function, traces=traces)


def _of_trace(program: Program, form: Form, scope: str) -> Offer:
    trace, keys = form.trace, _names_of(form.expected)
    try:
        call = program.objects.add_call(program.graph_def, trace, scope)
    except ModelError as error:
        return Offer({}, {}, refusal=error)
    # Results that have no names get those that TensorFlow would give them in a signature.
    if not (isinstance(results := trace.results, dict) or hasattr(results, "_fields")):
        listed = results if isinstance(results, list | tuple) else [results]
        results = {f"output_{index}": result for index, result in enumerate(listed)}
    names = keys | _names_of(results)

    def specs(slots: list[Slot], tensors: list[str]) -> dict[str, TensorSpec]:
        pairs = zip(slots, tensors, strict=True)
        return {names[slot]: TensorSpec(name, slot.dtype, slot.shape) for slot, name in pairs}

    offer = Offer(specs(trace.slots, call.feeds), specs(trace.result_slots, call.fetches))
    offer.keys, offer.targets = keys, [] if call.fetches else [call.node]
    for leaf, name in keys.items():
        if isinstance(leaf, Composite):
            offer.groups[name] = Group(leaf, _part_names(name, leaf))
        elif form.defaults.get(name) is not None and leaf.dtype is not None:
            with suppress(InvalidArgumentError):  # This trace was not made for the default.
                offer.defaults[name] = convert(form.defaults[name], leaf.dtype, name)
    return offer


def _names_of(nest: Any) -> dict[Slot | Composite, str]:
    """The dotted path to each leaf of a nest, and to each part of a composite leaf."""
    names = {}
    for path, leaf in nests.leaves(nest):
        names[leaf] = name = ".".join(path)
        if isinstance(leaf, Composite):
            names.update(zip(leaf.parts, _part_names(name, leaf), strict=True))
    return names


def _part_names(key: str, leaf: Composite) -> tuple[str, ...]:
    """The names of the tensors that make up a composite input or output."""
    parts = _SPARSE_PARTS if leaf.kind == "sparse" else range(len(leaf.parts))
    return tuple(f"{key}.{part}" for part in parts)


def _specs(infos: Any) -> dict[str, TensorSpec]:
    """The tensors of a SignatureDef's `inputs` or `outputs`, with composite tensors in parts."""
    return dict(part for key in sorted(infos) for part in _parts(key, infos[key]))


def _parts(key: str, info: Any) -> Iterator[tuple[str, TensorSpec]]:
    if info.HasField("coo_sparse"):
        for part, slot in zip(_SPARSE_PARTS, nests.sparse(info.dtype, None).parts, strict=True):
            name = getattr(info.coo_sparse, f"{part}_tensor_name")
            yield f"{key}.{part}", TensorSpec(name, slot.dtype, slot.shape)
    elif info.HasField("composite_tensor"):
        for index, component in enumerate(info.composite_tensor.components):
            yield from _parts(f"{key}.{index}", component)
    else:
        shape = datatypes.shape_of(info.tensor_shape) if info.HasField("tensor_shape") else None
        yield key, TensorSpec(tensor_name(info.name), datatypes.dtype_of(info.dtype), shape)


def _declared_groups(saved: Any, inputs: Mapping[str, TensorSpec]) -> Iterator[tuple[str, Group]]:
    """The composite inputs that a SignatureDef names as such, as TensorFlow 1 wrote them."""
    for key, info in saved.items():
        if info.HasField("coo_sparse"):
            shape = datatypes.shape_of(info.tensor_shape) if info.tensor_shape.dim else None
            spec = nests.sparse(info.dtype, shape)
        elif info.HasField("composite_tensor"):
            spec = nests.composite(info.composite_tensor.type_spec)
        else:
            continue
        if inputs.keys() >= set(names := _part_names(key, spec)):
            yield key, Group(spec, names)


def _flattened_groups(
    program: Program, inputs: Mapping[str, TensorSpec]
) -> Iterator[tuple[str, Group]]:
    """The composite inputs of a TensorFlow 2 signature, which lists the parts as `x`, `x_1`...

    The signature's function only wraps the author's function, which tells more.
    """
    if not any(f"{key}_1" in inputs for key in inputs):
        return
    keys = {spec.name: key for key, spec in inputs.items()}
    for wrapper in dataflow.view(program.graph_def).spots.values():
        if not wrapper.body or keys.keys().isdisjoint(map(tensor_name, wrapper.node.input)):
            continue
        for call in wrapper.body.spots.values():
            if call.body:
                fed = [keys.get(tensor_name(wire.spot.path), "") for wire in call.inputs]
                specs = [inputs[key] for key in takewhile(bool, fed)]
                start = 0
                for leaf in _arguments(program, call.body.function, specs):
                    parts = tuple(fed[start : start + len(nests.slots(leaf))])
                    start += len(parts)
                    if isinstance(leaf, Composite) and parts and all(parts):
                        yield parts[0], Group(leaf, parts)


def _arguments(
    program: Program, function: Any, specs: list[TensorSpec]
) -> Iterator[Slot | Composite]:
    """The leaves of a function's arguments, whose tensors have these descriptions."""
    if trace := program.objects.trace(function.signature.name):
        yield from (leaf for _, leaf in nests.leaves(trace.arguments))
        return
    # No object holds the function, but all the parts of an argument still have one name.
    slots = [Slot("", 0 if s.dtype is None else datatypes.code_of(s.dtype), s.shape) for s in specs]
    names = [
        function.arg_attr[i].attr["_user_specified_name"].s if i in function.arg_attr else b""
        for i in range(len(slots))
    ]
    for _, pairs in groupby(zip(names, slots, strict=True), key=lambda pair: pair[0]):
        waiting = [slot for _, slot in pairs]
        while waiting:
            yield (leaf := _leading_composite(waiting) or waiting[0])
            del waiting[: len(nests.slots(leaf))]


def _leading_composite(slots: list[Slot]) -> Composite | None:
    """The ragged or sparse tensor whose parts have the types and ranks of the first `slots`."""
    kinds = [(datatypes.name_of(slot.code), len(slot.shape or ())) for slot in slots]
    if kinds[:1] == [("int64", 2)] and kinds[2:3] == [("int64", 1)] and kinds[1][1] == 1:
        rank = (slots[0].shape or ())[1]
        if (slots[2].shape or ())[0] == rank:
            return nests.sparse(slots[1].code, None if rank is None else (None,) * rank)
    depth = 0
    while kinds[depth + 1 : depth + 2] in ([("int64", 1)], [("int32", 1)]):
        depth += 1
    shape = slots[0].shape and (None,) * (depth + 1) + slots[0].shape[1:]
    return Composite("ragged", tuple(slots[: depth + 1]), shape) if depth else None

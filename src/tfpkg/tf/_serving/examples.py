"""Dicts of features, serialised as the `tf.Example` messages that a graph parses."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from tfpkg._native import arrays, protos
from tfpkg._native.arrays import Array
from tfpkg.errors import InvalidArgumentError
from tfpkg.tf import _tensor
from tfpkg.tf._analysis import dataflow
from tfpkg.tf._capi import datatypes, naming

_PARSERS = ("ParseExample", "ParseExampleV2", "ParseSingleExample")
_FIELDS = {"float32": "float_list", "int64": "int64_list", "string": "bytes_list"}
_TYPE_FOR_KIND = {"b": "int64", "i": "int64", "f": "float32"}


def holds_features(value: object) -> bool:
    """Whether a value is a dict of features, or a list of such dicts."""
    if isinstance(value, list | tuple) or (isinstance(value, np.ndarray) and value.ndim == 1):
        return len(value) > 0 and isinstance(value[0], Mapping)
    return isinstance(value, Mapping)


def feature_types(route: dataflow.Route) -> dict[str, dict[str, str]]:
    """For each input that the route parses, the type of each feature.

    A parser inside a loop or a dataset is out of sight, and gives its inputs an empty dict.
    """
    types, unseen = defaultdict[str, dict[str, str]](dict), list[str]()
    for spot in route.spots:
        if spot.node.op in _PARSERS:
            for name in route.inputs_reaching(spot.inputs[:1]):
                types[name].update(_features(spot))
        elif not (spot.body or route.library.ops([spot.node]).isdisjoint(_PARSERS)):
            unseen += route.inputs_reaching(spot.inputs)
    return {**types, **{name: {} for name in unseen}}


def serialize(records: Any, types: Mapping[str, str], what: str) -> Array:
    """A string for each dict. A feature that `types` lacks gets the type of its Python value."""
    if isinstance(records, Mapping):
        return np.array(_serialize(records, types, what), object)
    messages = [_serialize(r, types, f"row {n} of {what}") for n, r in enumerate(records)]
    return np.array(messages, object)


def _features(parser: dataflow.Spot) -> Iterator[tuple[str, str]]:
    attrs = parser.node.attr
    lists = ("sparse_types", "Tdense", "ragged_value_types")
    codes = [code for name in lists if name in attrs for code in attrs[name].list.type]
    if parser.node.op == "ParseSingleExample":
        keys = [*attrs["sparse_keys"].list.s, *attrs["dense_keys"].list.s]
    else:
        count = 3 if parser.node.op == "ParseExampleV2" else len(codes)
        constants = [wire.spot.node for wire in parser.inputs[2 : 2 + count]]
        if any(node.op != "Const" for node in constants):
            return
        keys = [key for node in constants for key in node.attr["value"].tensor.string_val]
    if len(keys) == len(codes):
        for key, code in zip(keys, codes, strict=True):
            yield key.decode(errors="backslashreplace"), datatypes.name_of(code)


def _serialize(record: Any, types: Mapping[str, str], what: str) -> bytes:
    if not isinstance(record, Mapping) or not all(isinstance(key, str) for key in record):
        raise InvalidArgumentError(f"{what} must be a dict from the names of features to values")
    given = {key: value for key, value in record.items() if value is not None}
    unknown, absent = given.keys() - types.keys(), types.keys() - record.keys()
    # A misspelt feature would silently take its default. Beside a full set, extras are harmless.
    if unknown and absent:
        raise InvalidArgumentError(
            f"{what} has the feature {min(unknown)!r}, which the model does not read"
            f"{naming.suggest(min(unknown), types)}"
        )
    example = protos.message("tensorflow.Example")()
    for key, value in given.items():
        if key in types or not types:
            label = f"feature {key!r} of {what}"
            name = types.get(key) or _natural_type(value, label)
            array = arrays.convert(value, datatypes.DTYPES[datatypes.CODES[name]], label)
            field = getattr(example.features.feature[key], _FIELDS[name])
            field.SetInParent()
            field.value.extend(array.ravel().tolist())
    return bytes(example.SerializeToString())


def _natural_type(value: object, what: str) -> str:
    dtype = datatypes.DTYPES[_tensor.natural_type(value, what)]
    return _TYPE_FOR_KIND.get(arrays.kind_of(dtype), "string")

"""The ops that the loaded library has."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any

from tfpkg._native import protos
from tfpkg._native.extension import ffi
from tfpkg._native.libraries import tensorflow
from tfpkg._util.files import expanded
from tfpkg.errors import LibraryLoadError, NotFoundError, StatusError, UnsupportedOpError
from tfpkg.tf._capi import calls

MOST_OUTPUTS = 1 << 20  # Of one node. The library aborts when it cannot allocate the outputs.

_op_defs: dict[str, Any] = {}
_function_attrs: dict[str, list[str]] = {}


def load_op_library(path: str | os.PathLike[str]) -> list[str]:
    """Load a shared library of custom ops and kernels, and return the names of its ops.

    The library must be built for the version of libtensorflow in use, and stays loaded for good.
    """
    if not isinstance(path, str | os.PathLike):
        raise calls.wrong_type("an op library's path", "a str or a Path", path)
    file = Path(expanded(path))
    if not os.path.isfile(file):  # noqa: PTH113 (Path.is_file raises for some names.)
        raise LibraryLoadError(f"there is no op library at {file}; check the path")
    return list(_load(file.resolve()))


@cache
def _load(file: Path) -> tuple[str, ...]:
    api = tensorflow()
    try:
        # Never deleted: TF_DeleteLibraryHandle frees an op list that a second load would return.
        library = calls.call(api.TF_LoadLibrary, os.fsencode(file))
    except StatusError as error:
        raise LibraryLoadError(
            f"cannot load the op library {file}: {error}; it must be built for this platform and "
            f"for TensorFlow {api.library.version}"
        ) from error
    return tuple(op.name for op in _parse_op_list(api.TF_GetOpList(library)))


def all_op_defs() -> list[Any]:
    """The OpDef of every op that is registered now."""
    api = tensorflow()
    return _parse_op_list(ffi.gc(api.TF_GetAllOpList(), api.TF_DeleteBuffer))


def op_def(op_type: str, graph: Any = None) -> Any:
    """An op's OpDef, or None. With a borrowed `TF_Graph`, that graph's functions count as ops."""
    if op_type not in _op_defs:
        api = tensorflow()
        found = _look_up(ffi.gc(api.TF_NewGraph(), api.TF_DeleteGraph), op_type)
        if found is None:  # Not remembered, as an op library may yet register the op.
            return None if graph is None else _look_up(graph, op_type)
        _op_defs[op_type] = found
    return _op_defs[op_type]


def nodes(graph_def: Any) -> Iterator[Any]:
    """The nodes of a GraphDef and of its functions."""
    yield from graph_def.node
    for function in graph_def.library.function:
        yield from function.node_def


def count_ops(graph_def: Any) -> Counter[str]:
    """How often a GraphDef and its functions use each op. Calls of those functions do not count."""
    defined = {function.signature.name for function in graph_def.library.function}
    return Counter(node.op for node in nodes(graph_def) if node.op not in defined)


def lacking(ops: Iterable[str]) -> list[str]:
    """Those of `ops` that the library does not have."""
    return sorted(op for op in ops if "\0" in op or op_def(op) is None)


def function_attrs(op_type: str) -> Sequence[str]:
    """The names of an op's attributes that hold functions."""
    if op_type not in _function_attrs and not lacking([op_type]):
        _function_attrs[op_type] = [a.name for a in op_def(op_type).attr if "func" in a.type]
    return _function_attrs.get(op_type, ())


def unsupported(model: str, ops: list[str]) -> UnsupportedOpError:
    """The error for a model that uses ops which the library lacks."""
    return UnsupportedOpError(
        f"{model} uses ops that libtensorflow {tensorflow().library.version} does not have: "
        f"{', '.join(map(repr, ops))}; first load the library that defines them with "
        "tfpkg.load_op_library(path), or export the model without them"
    )


def _look_up(graph: Any, op_type: str) -> Any:
    name = calls.c_string(op_type, "an op's type")
    try:
        data = calls.read(tensorflow().TF_GraphGetOpDef, graph, name)
    except NotFoundError:
        return None
    return protos.message("tensorflow.OpDef").FromString(data)


def _parse_op_list(buffer: Any) -> list[Any]:
    return list(protos.message("tensorflow.OpList").FromString(calls.contents(buffer)).op)

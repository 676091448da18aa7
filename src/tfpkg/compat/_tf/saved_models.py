"""`tf.saved_model.load`."""

from __future__ import annotations

import os
from pathlib import Path
from types import MappingProxyType
from typing import Any

import tfpkg.tf
from tfpkg._tensors import config
from tfpkg._tensors.dtypes import as_dtype
from tfpkg._tensors.graphs import Graph
from tfpkg._tensors.missing import MissingAttributeError, Partial, explain
from tfpkg._tensors.tensors import EagerTensor, Variable
from tfpkg._util import walks
from tfpkg.compat._tf.functions import ConcreteFunction, Signature, value_of
from tfpkg.errors import ModelNotFoundError, UnimplementedError
from tfpkg.tf._loading.saved_objects import CALL, ROOT
from tfpkg.tf._messages.nests import Composite, Slot

_SEQUENCES = {"trackable_list_wrapper": list, "trackable_tuple_wrapper": tuple}


def load(export_dir: Any, tags: Any = None) -> Any:
    """A SavedModel, as an object with `signatures` and with the attributes that were saved."""
    model = tfpkg.tf.SavedModel(
        model_folder(export_dir), tags=tags, max_bytes=None, **config.for_session()
    )
    graph, has_objects = Graph(model.graph), bool(model._objects.nodes)
    root: Any = _restore(model, ROOT) if has_objects else SavedObject(model, {})
    if not has_objects:
        root.graph, root.prune = graph, ConcreteFunction(graph, model.session, {}, []).prune
    # Programs take the first signature. Only the objects record the order in which they were saved.
    saved = model._objects.children(ROOT).get("signatures") if has_objects else None
    order = [*(() if saved is None else model._objects.children(saved)), *model.signatures]
    root.signatures = MappingProxyType(
        {
            key: Signature(graph, model, key, by_key=has_objects)
            for key in sorted(model.signatures, key=order.index)
        }
    )
    return root


def model_folder(export_dir: Any) -> Path:
    """The folder itself. Programs that try each format in turn expect any other path to raise."""
    folder = Path(os.fsdecode(export_dir))
    if not contains_saved_model(folder):
        raise ModelNotFoundError(f"{folder} is not a folder that holds saved_model.pb")
    return folder


def contains_saved_model(export_dir: Any) -> bool:
    """Whether a folder holds a SavedModel."""
    folder = Path(os.fsdecode(export_dir))
    return any((folder / name).is_file() for name in ("saved_model.pb", "saved_model.pbtxt"))


class SavedObject:
    """A saved Python object. Each of its attributes is restored at its first use."""

    def __init__(self, model: tfpkg.tf.SavedModel, children: dict[str, int]) -> None:
        self.__model, self.__children = model, children

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_SavedObject__") or name not in self.__children:
            saved = ", ".join(name for name in dir(self) if not name.startswith("_"))
            raise MissingAttributeError(f"the saved object has no {name!r}; it has {saved}")
        value = vars(self)[name] = _restore(self.__model, self.__children[name])
        return value

    def __dir__(self) -> list[str]:
        return sorted({*vars(self), *vars(self).get("_SavedObject__children", ())})


class CallableObject(SavedObject):
    """A saved object that had a `__call__`."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__getattr__(CALL)(*args, **kwargs)


class SavedFunction(Partial):
    """A saved `tf.function`, which runs the trace that suits its arguments."""

    def __init__(self, model: tfpkg.tf.SavedModel, function: Any) -> None:
        self._model, self._function = model, function

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        match = self._function.match(args, kwargs)
        results = dict(zip(match.trace.result_slots, self._model._call(match), strict=True))

        def restored(leaf: Any) -> Any:
            if isinstance(leaf, Composite):
                what = f"a {leaf.kind} tensor, which this function returns,"
                raise UnimplementedError(explain(what))
            return EagerTensor(results[leaf], leaf.code) if isinstance(leaf, Slot) else leaf

        return walks.map_leaves(restored, match.trace.results)


class SavedVariable(Variable):
    """A saved variable: a tensor whose value is read from the session at each use."""

    def __init__(self, model: tfpkg.tf.SavedModel, number: int) -> None:
        saved = model._objects.nodes[number].variable
        self._model, self._number = model, number
        self.name, self.trainable = f"{saved.name}:0", saved.trainable
        self.dtype = as_dtype(saved.dtype)

    _array = property(lambda self: self._model._read(self._number))

    def assign(self, value: Any) -> Variable:
        """Give it a new value, which the model's functions see."""
        self._model._assign(self._number, value_of(value, self.dtype, self.name))
        Variable.assignments += 1
        return self


class Asset(Partial):
    """A file in the model's folder."""

    def __init__(self, path: EagerTensor) -> None:
        self.asset_path = path


def _restore(model: tfpkg.tf.SavedModel, number: int) -> Any:
    objects = model._objects
    saved, children = objects.nodes[number], objects.children(number)
    if function := objects.function(number):
        return SavedFunction(model, function)
    match saved.WhichOneof("kind"), saved.user_object.identifier:
        case "variable", _:
            return SavedVariable(model, number)
        case "asset", _:
            return Asset(EagerTensor(model._read(number)))
        case _, "trackable_dict_wrapper":
            return {key: _restore(model, child) for key, child in children.items()}
        case _, kind if kind in _SEQUENCES:
            # Only the items that hold tensors or functions were saved.
            count = max((int(key) + 1 for key in children if key.isdecimal()), default=0)
            items = (children.get(str(index)) for index in range(count))
            return _SEQUENCES[kind](item and _restore(model, item) for item in items)
    return (CallableObject if CALL in children else SavedObject)(model, children)

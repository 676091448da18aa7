"""What a model holds and needs, found without running it: the facts behind `tfpkg inspect`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from tfpkg import sources
from tfpkg._model import opening
from tfpkg._model.spec import TensorSpec
from tfpkg.errors import InvalidArgumentError, LibraryLoadError


@dataclass(frozen=True)
class Ports:
    """A signature's inputs and outputs."""

    inputs: Mapping[str, TensorSpec]
    outputs: Mapping[str, TensorSpec]


@dataclass(frozen=True)
class Description:
    """`ops` counts each op. `missing` says, for each that cannot run here, what to do."""

    format: opening.Format
    signatures: Mapping[str, Ports]
    ops: Mapping[str, int]
    missing: Mapping[str, str]
    tags: tuple[str, ...] = ()


def describe(source: sources.Source, tags: Iterable[str] | None = None) -> Description:
    """Describe a model, even one that has ops which cannot run."""
    found = opening.find(source)
    if tags is not None and found.format != "saved_model":
        raise InvalidArgumentError(f"tags are for a SavedModel, which {found.name} is not")
    return _lite(found) if found.format == "lite" else _tensorflow(found, tags)


def _lite(found: opening.Found) -> Description:
    from tfpkg._model.lite_backend import entries, specs
    from tfpkg.lite import _custom_ops
    from tfpkg.lite._instance import Instance, Settings
    from tfpkg.lite._log import Log
    from tfpkg.lite._model_file import ModelFile
    from tfpkg.lite._op_names import op_name

    model = ModelFile(sources._read(found.place), found.name)
    python_ops = _custom_ops.PythonOps(model, None)
    try:
        instance = Instance(model, Settings(), Log(), python_ops.names)
        signatures = {
            key: Ports(specs(instance, subgraph, inputs), specs(instance, subgraph, outputs))
            for key, (_, subgraph, inputs, outputs) in entries(model).items()
        }
        try:
            missing = python_ops.install(instance)
        except LibraryLoadError:
            missing = dict.fromkeys(python_ops.names, "install tfpkg[tensorflow]")
        ops = dict(Counter(map(op_name, model.schema.ops())).most_common())
        return Description("lite", signatures, ops, _custom_ops.unresolved(instance) | missing)
    finally:
        python_ops.close()
        model.close()


def _tensorflow(found: opening.Found, tags: Iterable[str] | None) -> Description:
    from tfpkg._model.tf_backend import specs
    from tfpkg.tf._describe import describe_graph, describe_saved_model

    is_graph = found.format == "graph"
    facts = describe_graph(found.place) if is_graph else describe_saved_model(found.place, tags)
    return Description(
        found.format,
        {key: Ports(specs(s.inputs), specs(s.outputs)) for key, s in facts.signatures.items()},
        facts.ops,
        dict.fromkeys(facts.unregistered, "load its library with tfpkg.load_op_library(path)"),
        tuple(sorted(facts.tags)),
    )

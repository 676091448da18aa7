"""What a model holds and needs, found without running it: the JSON of `tfpkg inspect`."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Iterable, Mapping
from contextlib import closing

from tfpkg import _metadata
from tfpkg._opening.finding import FoundModel
from tfpkg._runtime.lite import specs
from tfpkg._tensor_spec import TensorSpec
from tfpkg.cli._json import Report, number
from tfpkg.errors import InvalidArgumentError, LibraryLoadError, ModelError
from tfpkg.lite._capi.log import Log
from tfpkg.lite._capi.model_file import ModelFile
from tfpkg.lite._capi.native_interpreter import NativeInterpreter, Settings
from tfpkg.lite._format.custom_names import needs_tensorflow
from tfpkg.lite._format.subgraphs import inner_tensors
from tfpkg.lite._kernels.custom_ops import Kernels


def describe(found: FoundModel, tags: Iterable[str] | None = None, tensors: bool = False) -> Report:
    """Describe a model, even one that has ops which cannot run; `missing` says what to do for each.

    With `tensors`, each signature lists its inner tensors, named as `outputs=` takes them.
    """
    if tags is not None and found.format != "saved_model":
        raise InvalidArgumentError(f"tags are for a SavedModel, which {found.name} is not")
    report: Report = {"format": found.format, "tags": []}
    if found.format != "lite":
        return report | _tensorflow(found, tags, tensors) | {"metadata": None}
    with closing(ModelFile(found.data, found.name)) as model:
        return report | _lite(model, tensors) | {"metadata": _about_model(found)}


def _lite(model: ModelFile, tensors: bool) -> Report:
    kernels = Kernels(model, None)
    native = NativeInterpreter(model, Settings(), Log(), kernels.registrations)
    try:
        missing = kernels.install(native)
    except LibraryLoadError:
        flex_ops = filter(needs_tensorflow, kernels.registrations)
        missing = dict.fromkeys(flex_ops, "install tfpkg[tensorflow]")
    signatures = {key: _ports(*specs(native, entry)) for key, entry in model.entries.items()}
    for key, entry in model.entries.items() if tensors else ():
        inner = inner_tensors(model.schema, entry)
        _, found = specs(native, entry._replace(outputs={n: t.tensor for n, t in inner.items()}))
        signatures[key]["tensors"] = [
            _tensor(spec) | {"tensor": name, "op": inner[name].op} for name, spec in found.items()
        ]
    ops = Counter(code.name for code in model.schema.ops())
    return {"signatures": signatures, "ops": dict(ops.most_common()), "missing": missing}


def _tensorflow(found: FoundModel, tags: Iterable[str] | None, tensors: bool) -> Report:
    from tfpkg.tf._serving import describing

    offers, ops, missing, chosen, inner = describing.describe(found, tags, tensors=tensors)
    signatures = {key: _ports(offer.inputs, offer.outputs) for key, offer in offers.items()}
    for key, signature in signatures.items():
        wholes = {part: name for name, group in offers[key].groups.items() for part in group.parts}
        for part in wholes.keys() & signature["inputs"].keys():
            signature["inputs"][part]["part_of"] = wholes[part]
        if tensors:
            signature["tensors"] = [_tensor(spec) | {"op": op} for op, spec in inner[key]]
    return {"tags": sorted(chosen), "signatures": signatures, "ops": ops, "missing": missing}


def _ports(inputs: Mapping[str, TensorSpec], outputs: Mapping[str, TensorSpec]) -> Report:
    return {
        "inputs": {name: _tensor(spec) for name, spec in inputs.items()},
        "outputs": {name: _tensor(spec) for name, spec in outputs.items()},
    }


def _tensor(spec: TensorSpec) -> Report:
    scaling = spec.quantization
    return {
        "tensor": spec.name,
        "dtype": str(spec).partition("[")[0],
        "shape": spec.shape,
        **({"optional": True} if spec.optional else {}),
        "quantization": scaling and scaling._asdict() | {"scales": [*map(number, scaling.scales)]},
    }


def _about_model(found: FoundModel) -> Report | None:
    """All the metadata, but with each packed file's size in the place of its content."""
    try:
        metadata = _metadata.read(found.data, found.name)
    except ModelError as error:  # The rest of the description still holds.
        warnings.warn(str(error), stacklevel=1)
        return None
    if metadata is None:
        return None
    return vars(metadata) | {
        "inputs": {name: _about_tensor(about) for name, about in metadata.inputs.items()},
        "outputs": {name: _about_tensor(about) for name, about in metadata.outputs.items()},
        "files": {name: {"bytes": len(content)} for name, content in metadata.files.items()},
    }


def _about_tensor(about: _metadata.TensorMetadata) -> Report:
    parts = about.normalization._asdict().items() if about.normalization else ()
    return vars(about) | {
        "normalization": {key: [*map(number, numbers)] for key, numbers in parts} or None,
        "calibration": about.calibration and about.calibration.transformation,
    }

"""Run TensorFlow and TensorFlow Lite models without the `tensorflow` package.

Importing tfpkg loads neither numpy nor any native code: each name is resolved at its first use.
"""

from tfpkg import _util, errors
from tfpkg._version import __version__ as __version__

TYPE_CHECKING = False  # Spares the import of `typing`.
if TYPE_CHECKING:
    from tfpkg import compat, lite, media, tf
    from tfpkg._conversion.to_file import Conversion, convert
    from tfpkg._metadata import Metadata, TensorMetadata
    from tfpkg._native.arrays import empty
    from tfpkg._native.libraries import native_library
    from tfpkg.model import Model, Signature, TensorSpec, load
    from tfpkg.tf import (
        Graph,
        InferenceInterface,
        Operation,
        OperationBuilder,
        Ops,
        Output,
        SavedModel,
        Session,
        Tensor,
        load_op_library,
    )

__all__ = [
    "Conversion",
    "Graph",
    "InferenceInterface",
    "Metadata",
    "Model",
    "Operation",
    "OperationBuilder",
    "Ops",
    "Output",
    "SavedModel",
    "Session",
    "Signature",
    "Tensor",
    "TensorMetadata",
    "TensorSpec",
    "compat",
    "convert",
    "empty",
    "errors",
    "lite",
    "load",
    "load_op_library",
    "media",
    "native_library",
    "tf",
]

_HOMES = {
    "_conversion.to_file": "Conversion convert",
    "_metadata": "Metadata TensorMetadata",
    "_native.arrays": "empty",
    "_native.libraries": "native_library",
    "model": "Model Signature TensorSpec load",
    "tf": "Graph InferenceInterface Operation OperationBuilder Ops Output SavedModel Session "
    "Tensor load_op_library",
}
_util.export(globals(), __all__, _HOMES)

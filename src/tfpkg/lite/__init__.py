"""TensorFlow Lite's interpreter: a drop-in for `ai_edge_litert.interpreter`."""

from typing import TYPE_CHECKING

from tfpkg import _util

if TYPE_CHECKING:
    from tfpkg.lite._delegate import Delegate, load_delegate
    from tfpkg.lite._interpreter import Interpreter, OpResolverType
    from tfpkg.lite._signature_runner import SignatureRunner
    from tfpkg.lite._tensor import Tensor

__all__ = [
    "Delegate",
    "Interpreter",
    "OpResolverType",
    "SignatureRunner",
    "Tensor",
    "load_delegate",
]
_HOMES = {  # `tfpkg.load` needs this package's folders, but none of its public classes.
    "_delegate": "Delegate load_delegate",
    "_interpreter": "Interpreter OpResolverType",
    "_signature_runner": "SignatureRunner",
    "_tensor": "Tensor",
}
_util.export(globals(), __all__, _HOMES)

"""TensorFlow Lite's interpreter: a drop-in for `ai_edge_litert.interpreter`."""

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

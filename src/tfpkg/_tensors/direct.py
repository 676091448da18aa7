"""The functions that are one op each, with that op's own parameters. Any op's name gives one."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

from tfpkg._tensors.execution import one_op
from tfpkg.tf._ops import op_signature
from tfpkg.tf._ops.ops import op_def_of


def __getattr__(name: str) -> Any:
    """For `add_n` or `AddN`, a function that needs libtensorflow only once it is called."""
    if name.startswith("_"):
        raise AttributeError(name)
    return lambda *args, **kwargs: function(name)(*args, **kwargs)


@functools.cache
def function(name: str) -> Callable[..., Any]:
    """The function itself, whose signature is the op's inputs and then its attributes."""
    op = op_signature.snake_case(name)
    known = op_signature.signature(op_def_of(op)).parameters.values()
    required = " ".join(p.name for p in known if p.default is p.empty)
    defaults = {p.name: p.default for p in known if p.default not in (p.empty, None)}
    defaults.pop("bad_indices_policy", None)  # In TensorFlow's function it follows `name`.
    return one_op(op, required, **defaults)

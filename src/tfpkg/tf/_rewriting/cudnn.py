"""cuDNN's recurrent ops, which have kernels only for a GPU, as loops of ordinary ops.

cuDNN keeps all parameters in one vector. For each layer and direction it has the input's matrices
and then the state's, one for each gate and each with a row for each unit. The biases come after all
the matrices, in the same order.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from tfpkg.errors import UnsupportedOpError
from tfpkg.tf._rewriting import function_defs
from tfpkg.tf._rewriting.rules import Replacement, Rules, Site, Value

_GATES = {b"lstm": 4, b"gru": 3, b"rnn_tanh": 1, b"rnn_relu": 1}

RULES = Rules()


@RULES.add("CudnnRNN", "CudnnRNNV2", "CudnnRNNV3")
def _run(g: Site, x: Value, h: Value, c: Value, params: Value, *lengths: Value) -> Replacement:
    time_major = g.operation.attrs.get("time_major", True)
    count = h.shape[0 if time_major else 1] if h.shape else None
    if not count or not (time_major or count == 1):
        raise _refusal(g, "its state does not show how many layers it has, in cuDNN's order")
    if count > _directions(g) and g["is_training"] and g["dropout"]:
        raise _refusal(g, "it was saved for training, with dropout")
    x = x if time_major else g.transpose(x, [1, 0, 2])
    steps, rows, width = g.unpack(g.shape(x), num=3)
    length = lengths[0] if lengths else g.fill(g.pack([rows]), steps)
    is_lstm, units = g["rnn_mode"] == b"lstm", g.gather_v2(g.shape(h), 2, 0)
    starts = [g.unpack(g.reshape(s, g.pack([count, rows, units])), num=count) for s in (h, c)]
    parts = _split(g, params, _shapes(g, count, units, width, _GATES[g["rnn_mode"]]))
    backwards = partial(g.reverse_sequence, seq_lengths=length, seq_dim=0, batch_dim=1)
    ends = []
    for first in range(0, count, _directions(g)):
        results = []
        for n in range(first, first + _directions(g)):
            weights = [parts[2 * n], parts[2 * n + 1], *parts[2 * (count + n) :][:2]]
            inputs = backwards(x) if n > first else x
            y, *state = _layer(g, inputs, length, starts[0][n], starts[is_lstm][n], weights)
            results.append(backwards(y) if n > first else y)
            ends.append(state)
        x = g.concat_v2(results, 2) if len(results) > 1 else results[0]
    new_h, new_c = (g.reshape(g.pack(list(each)), g.shape(h)) for each in zip(*ends, strict=True))
    unused = [g.constant(np.zeros(0, output.dtype)) for output in g.outputs[3:]]
    return [x if time_major else g.transpose(x, [1, 0, 2]), new_h, new_c if is_lstm else c, *unused]


@RULES.add("CudnnRNNCanonicalToParams", "CudnnRNNCanonicalToParamsV2")
def _join(g: Site, layers: Value, units: Value, width: Value, *parts: Value) -> Replacement:
    _require_plain(g)
    return g.concat_v2([g.reshape(part, [-1]) for part in parts], 0)


@RULES.add("CudnnRNNParamsToCanonical", "CudnnRNNParamsToCanonicalV2")
def _take_apart(g: Site, layers: Value, units: Value, width: Value, params: Value) -> Replacement:
    gates = _GATES[g["rnn_mode"]]
    shapes = _shapes(g, len(g.outputs) // (4 * gates), units, width, 1)
    return _split(g, params, [shape for shape in shapes for _ in range(gates)])


@RULES.add("CudnnRNNParamsSize")
def _size(g: Site, layers: Value, units: Value, width: Value) -> Replacement:
    _require_plain(g)
    widths = width + (layers - 1) * _directions(g) * units + layers * (units + 2)
    size = g.cast(widths * units * (_GATES[g["rnn_mode"]] * _directions(g)), DstT=g["S"])
    return g.reshape(size, [1])


def _directions(g: Site) -> int:
    return 2 if g["direction"] == b"bidirectional" else 1


def _shapes(g: Site, count: int, units: Value, width: Value, gates: int) -> list[list[Value]]:
    """The shapes in the parameters of `count` layers and directions, with `gates` gates in each."""
    _require_plain(g)
    widths = [width if n < _directions(g) else units * _directions(g) for n in range(count)]
    matrices = [[units * gates, size] for each in widths for size in (each, units)]
    return matrices + [[units * gates]] * (2 * count)


def _split(g: Site, params: Value, shapes: list[list[Value]]) -> list[Value]:
    packed = [g.pack(shape) for shape in shapes]
    sizes = g.pack([g.prod(shape, 0) for shape in packed])
    flat = g.split_v(g.reshape(params, [-1]), sizes, 0, num_split=len(shapes))
    return [g.reshape(part, shape) for part, shape in zip(flat, packed, strict=True)]


def _layer(g: Site, x: Value, length: Value, h: Value, c: Value, weights: list[Value]) -> Any:
    """One direction of one layer: its outputs, and its last `h` and `c`."""
    matrix, recurrent, bias, recurrent_bias = weights
    projected = g.batch_mat_mul_v2(x, matrix, adj_y=True) + bias
    steps, size = g.gather_v2(g.shape(x), 0, 0), g.shape(h)
    results = g.tensor_list_reserve(size, steps, element_dtype=x.dtype)
    values = [g.constant(np.int32(0)), steps, results, h, c]
    values += [g.reshape(length, [-1, 1]), projected, recurrent, recurrent_bias]
    cond, body = (
        function_defs.trace(g.ops.graph, build, [value.type_name for value in values])
        for build in (lambda _, t, steps, *rest: [t < steps], partial(_step, g["rnn_mode"]))
    )
    _, _, results, h, c, *_ = g.stateless_while(values, cond=cond, body=body)
    return g.tensor_list_stack(results, size, element_dtype=x.dtype), h, c


def _step(mode: bytes, g: Site, t: Value, steps: Value, results: Value, *state: Value) -> Any:
    h, c, length, projected, recurrent, bias = state
    x, old = g.gather_v2(projected, t, 0), g.mat_mul(h, recurrent, transpose_b=True) + bias
    new_c = c
    if mode == b"lstm":
        keep, forget, candidate, output = g.split(1, x + old, num_split=4)
        new_c = g.sigmoid(forget) * c + g.sigmoid(keep) * g.tanh(candidate)
        new_h = g.sigmoid(output) * g.tanh(new_c)
    elif mode == b"gru":
        xs, olds = g.split(1, x, num_split=3), g.split(1, old, num_split=3)
        reset, update = g.sigmoid(xs[0] + olds[0]), g.sigmoid(xs[1] + olds[1])
        new_h = update * h + (1 - update) * g.tanh(xs[2] + reset * olds[2])
    else:
        new_h = g.tanh(x + old) if mode == b"rnn_tanh" else g.relu(x + old)
    pairs = (new_h, g.zeros_like(h)), (new_h, h), (new_c, c)  # After its end a row gives zeros.
    y, h, c = (g.select_v2(t < length, *pair) for pair in pairs)
    return [t + 1, steps, g.tensor_list_set_item(results, t, y), h, c, *state[2:]]


def _require_plain(g: Site) -> None:
    if g["input_mode"] != b"linear_input" or g.operation.attrs.get("num_proj"):
        raise _refusal(g, "it has a projection, or skips its input's matrices")


def _refusal(g: Site, reason: str) -> UnsupportedOpError:
    return UnsupportedOpError(
        f"op {g.operation.name!r} ({g.op}) cannot run on a CPU, since {reason}; export the model "
        "for inference, with an ordinary recurrent layer"
    )

"""Branches and loops, the loop of a recurrent layer among them."""

from __future__ import annotations

from collections.abc import Callable
from operator import itemgetter
from typing import Any, NoReturn

from tfpkg._keras.backend import arithmetic, core
from tfpkg._tensors import arrays, control_flow, graphs, slicing
from tfpkg._tensors.control_flow import each, refilled, tensors_in
from tfpkg._tensors.execution import add, run

_Function = Callable[..., Any]


def cond(pred: Any, true_fn: _Function, false_fn: _Function) -> Any:
    return control_flow.cond(core.cast(pred, "bool"), true_fn, false_fn)


def while_loop(cond: _Function, body: _Function, start: Any, maximum_iterations: Any = None) -> Any:
    def call(function: _Function, values: Any) -> Any:
        return function(*values) if isinstance(start, tuple | list) else function(values)

    def goes_on(count: Any, values: Any) -> Any:
        holds = core.cast(call(cond, values), "bool")
        return holds if maximum_iterations is None else holds & (count < maximum_iterations)

    return control_flow.while_loop(goes_on, lambda n, xs: (n + 1, call(body, xs)), (0, start))[1]


def fori_loop(lower: Any, upper: Any, body_fun: _Function, init_val: Any) -> Any:
    start = lower, init_val
    return while_loop(lambda i, _: i < upper, lambda i, x: (i + 1, body_fun(i, x)), start)[1]


def scan(f: _Function, init: Any, xs: Any, length: Any, reverse: bool, unroll: Any) -> Any:
    def ordered(structure: Any) -> Any:
        return each(lambda x: arrays.reverse(x, [0]) if reverse else x, structure)

    xs, carried = ordered(xs), refilled(init, tensors_in(init))
    count = core.shape(tensors_in(xs)[0])[0] if length is None else length
    if (graph := graphs.being_traced()) and unroll is not True:
        carried, ys = _scan_in(graph, f, carried, xs, count)
        return carried, ordered(ys)
    steps = []
    for index in range(count):
        carried, y = f(carried, each(itemgetter(index), xs))
        steps.append(y)
    return carried, ordered(each(lambda *ys: arrays.stack(ys), *steps))


def _scan_in(graph: graphs.Graph, f: _Function, init: Any, xs: Any, count: Any) -> Any:
    """A While over tensor lists, in the form of Keras's own, which Lite has kernels for."""

    def declared(x: Any) -> Any:
        return core.cast([-1 if size is None else size for size in x.shape], "int32")

    def reserved(y: Any) -> Any:
        size = core.convert_to_tensor(count)
        return add(graph, "tensor_list_reserve", declared(y), size, element_dtype=y.dtype)

    def step(index: Any, carried: Any, sinks: Any) -> Any:
        def item(source: Any, x: Any) -> Any:
            return run("tensor_list_get_item", source, index, declared(x), element_dtype=x.dtype)

        carried, ys = f(carried, each(item, sources, firsts))
        sinks = each(lambda sink, y: run("tensor_list_set_item", sink, index, y), sinks, ys)
        return index + 1, carried, sinks

    def stacked(sink: Any, y: Any) -> Any:
        attrs = {"element_dtype": y.dtype, "num_elements": count if isinstance(count, int) else -1}
        return run("tensor_list_stack", sink, declared(y), **attrs)

    # Only the types and shapes of this first step are used, so it never runs.
    _, like = f(init, firsts := each(itemgetter(0), xs))
    sources = each(lambda x: add(graph, "tensor_list_from_tensor", x, declared(x)[1:]), xs)
    _, carried, sinks = while_loop(lambda i, *_: i < count, step, (0, init, each(reserved, like)))
    return carried, each(stacked, sinks, like)


def map(f: _Function, xs: Any) -> Any:
    return scan(lambda _, x: ((), f(x)), (), xs, length=None, reverse=False, unroll=False)[1]


vectorized_map = map


def rnn(
    step_function: _Function,
    inputs: Any,
    initial_states: Any,
    go_backwards: bool = False,
    mask: Any = None,
    unroll: bool = False,
    input_length: Any = None,
    zero_output_for_mask: bool = False,
    return_all_outputs: bool = True,
) -> Any:
    def swapped(x: Any) -> Any:
        return arrays.transpose(x, [1, 0, *range(2, x.ndim)])

    def zeros_like(y: Any) -> Any:  # Reading the shape of `y` would make its step run.
        known = y.shape[1:].is_fully_defined()
        return arrays.zeros([rows, *y.shape[1:]] if known else core.shape(y), y.dtype)

    def step(carried: Any, given: Any) -> Any:
        (states, previous), (x, is_on) = carried, given

        def chosen(new: Any, old: Any) -> Any:
            return slicing.where(is_on[(..., *[None] * (new.ndim - is_on.ndim))], new, old)

        output, new_states = step_function(x, states)
        new = refilled(carried, tensors_in([new_states, output]))
        if is_on is not None:
            new = each(chosen, new, (states, blank if zero_output_for_mask else previous))
        return new, new[1] if return_all_outputs else None

    rows, states = core.shape(tensors_in(inputs)[0])[0], tuple(initial_states)
    blank = each(zeros_like, step_function(each(lambda x: x[:, 0], inputs), states)[0])
    steps = each(swapped, (inputs, None if mask is None else core.cast(mask, "bool")))
    if go_backwards:
        steps = each(lambda x: arrays.reverse(x, [0]), steps)
    start = states, blank
    (states, last), outputs = scan(step, start, steps, None, reverse=False, unroll=bool(unroll))
    return last, each(swapped, outputs) if return_all_outputs else last, states


def cudnn_ok(*args: Any, **kwargs: Any) -> bool:
    return False


def lstm(
    inputs: Any,
    initial_state_h: Any,
    initial_state_c: Any,
    mask: Any,
    kernel: Any,
    recurrent_kernel: Any,
    bias: Any,
    activation: _Function,
    recurrent_activation: _Function,
    return_sequences: bool,
    go_backwards: bool,
    unroll: bool,
) -> Any:
    """The inputs of all steps go through one product, which halves the work in the loop."""
    if mask is not None:  # What a masked step gives is a setting that Keras does not pass.
        raise NotImplementedError

    def step(x: Any, states: Any) -> Any:
        i, f, c, o = arrays.split(x + arithmetic.matmul(states[0], recurrent_kernel), 4, -1)
        c = recurrent_activation(f) * states[1] + recurrent_activation(i) * activation(c)
        return (h := recurrent_activation(o) * activation(c)), [h, c]

    x = arithmetic.matmul(inputs, kernel)
    x, states = x if bias is None else arithmetic.add(x, bias), [initial_state_h, initial_state_c]
    return rnn(step, x, states, go_backwards, unroll=unroll, return_all_outputs=return_sequences)


def gru(*args: Any, **kwargs: Any) -> NoReturn:
    raise NotImplementedError  # Keras then runs its cell through `rnn`.


bidirectional_lstm = bidirectional_gru = gru

import numpy as np
import pytest

import support
import tfpkg
from tfpkg import errors


def test_a_regression_trains_to_the_right_weights(graph, ops, session):
    x, y = ops.placeholder(np.float32, shape=[None, 2]), ops.placeholder(np.float32)
    initial = [np.zeros((2, 1), np.float32), np.float32(0)]
    variables = [ops.var_handle_op(v.dtype, v.shape) for v in initial]
    w, b = (ops.read_variable_op(variable, np.float32) for variable in variables)
    loss = ops.mean(ops.square(ops.sub(ops.add(ops.mat_mul(x, w), b), y)), [0, 1])
    steps = [
        ops.resource_apply_gradient_descent(variable, 0.2, gradient)
        for variable, gradient in zip(variables, graph.gradients(loss, [w, b]), strict=True)
    ]
    session.run(list(map(ops.assign_variable_op, variables, initial)))
    rows = np.random.default_rng(0).normal(size=(64, 2))
    for _ in range(200):
        session.run(steps, {x: rows, y: rows @ [[2], [-3]] + 0.5})
    np.testing.assert_allclose(session.run(w), [[2], [-3]], atol=1e-4)
    np.testing.assert_allclose(session.run(b), 0.5, atol=1e-4)


def test_gradients_sum_over_ys_with_their_weights(graph, ops, session):
    x = ops.constant(3.0)
    ys, weights = [ops.square(x), ops.neg(x)], [ops.constant(10.0), ops.constant(2.0)]
    assert session.run(graph.gradients(ys, [x, x], weights)) == [58, 58]


def test_a_prefix_names_the_new_operations_once(graph, ops):
    x = ops.constant(3.0)
    y = ops.square(x)
    assert graph.gradients(y, x, prefix="slope")[0].name.startswith("slope/")
    with pytest.raises(errors.InvalidArgumentError, match="conflicts"):
        graph.gradients(y, x, prefix="slope")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (lambda ops, x: (ops.constant(1.0), x), "unreachable"),
        (lambda ops, x: (ops.stop_gradient(x), x), "no gradient flows"),
        (lambda ops, x: (ops.unique(x).y, x), "No gradient defined for op: Unique"),
        (lambda ops, x: ([], x), "ys is empty"),
        (lambda ops, x: ([x, x], x, [x]), "grad_ys must match"),
        (lambda ops, x: (x, tfpkg.Ops(tfpkg.Graph()).constant(1.0)), "different graph"),
    ],
)
def test_a_gradient_that_cannot_be_had_raises(graph, ops, session, arguments, message):
    x = ops.constant([1.0])
    with pytest.raises(errors.Error, match=message):
        graph.gradients(*arguments(ops, x))
    assert session.run(x) == 1


def test_a_gradient_through_a_loop_raises_and_one_after_it_works():
    graph = tfpkg.Graph.load(support.FIXTURES / "tf" / "loop.pb")
    y = tfpkg.Ops(graph).square(graph.output("doubled"))
    with pytest.raises(errors.UnimplementedError, match="no gradient for the loop"):
        graph.gradients(y, "x")
    slopes = graph.gradients(y, "doubled")
    assert tfpkg.Session(graph).run(slopes, {"x": 1, "n": 3}) == [16]

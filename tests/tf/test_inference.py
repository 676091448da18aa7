import array

import numpy as np
import pytest

import tfpkg
from tfpkg import errors

TYPES = ["float32", "float64", "int32", "int64", "uint8", "bool", "string"]


@pytest.fixture(scope="module")
def graph_def():
    ops = tfpkg.Ops(tfpkg.Graph())
    x, scale = (ops.placeholder(np.float32, name=name) for name in ("x", "scale"))
    ops.mul(x, scale, name="y")
    for name in TYPES:
        ops.identity(ops.placeholder(name, name=name), name=f"{name}_out")
    return ops.graph.to_graph_def()


@pytest.fixture
def net(graph_def):
    with tfpkg.InferenceInterface() as net:
        net.initialize(graph_def)
        net.fill_node("x", [1, 2, 3, 4], shape=(1, 2, 2, 1))
        net.fill_node("scale:0", 2)
        net.run_inference(["y"])
        yield net


@pytest.mark.parametrize("name", TYPES)
@pytest.mark.parametrize("shape", [(), (0,), (6,), (1, 2, 1, 3, 1)])
def test_any_type_fills_a_node_of_any_rank(net, name, shape):
    flat = [b"s" if name == "string" else 1] * int(np.prod(shape))
    net.fill_node(name, flat, shape=shape)
    net.run_inference([f"{name}_out"])
    result = net.read_node(f"{name}_out:0")
    assert (result.shape, result.ravel().tolist()) == (shape, flat)
    assert result.dtype == name.replace("string", "object")


def test_inputs_stay_set_and_are_copies(net):
    scale = np.full(1, 3, np.float32)
    net.fill_node("scale", scale)
    scale[:] = 0
    net.run_inference("y")
    net.read_node("y")[:] = 0
    assert net.read_node("y").ravel().tolist() == [3, 6, 9, 12]


def test_a_second_initialize_does_nothing(net):
    net.initialize("no such file")
    assert net.read_node("y").shape == (1, 2, 2, 1)


def test_initialize_may_be_retried_and_must_come_first(graph_def):
    net = tfpkg.InferenceInterface()
    with pytest.raises(errors.ModelNotFoundError):
        net.initialize("no such file")
    with pytest.raises(errors.FailedPreconditionError, match="call initialize"):
        net.fill_node("x", 1)
    net.initialize(graph_def, inter_op_threads=-1)
    assert "y" in net.graph


@pytest.mark.parametrize(
    "out", [np.zeros((2, 2)), np.zeros(8, np.float32)[::2], array.array("f", [0] * 4)]
)
def test_read_node_fills_a_buffer(net, out):
    net.read_node("y", out=out)
    assert np.ravel(out).tolist() == [2, 4, 6, 8]


@pytest.mark.parametrize(
    ("out", "message"),
    [
        (np.zeros(3), "holds 4 element.*out holds 3"),
        (np.zeros(5), "holds 4 element.*out holds 5"),
        (np.zeros(4, np.int32), "out takes int32"),
        (bytes(4), "read-only"),
        ([0] * 4, "writable buffer"),
    ],
)
def test_a_buffer_that_does_not_fit_is_refused_untouched(net, out, message):
    with pytest.raises(errors.Error, match=message):
        net.read_node("y", out=out)
    assert not any(out)


@pytest.mark.parametrize(
    ("data", "shape", "message"),
    [
        ([1, 2, 3], (2, 2), "3 element.*holds 4"),
        ([1] * 5, (2, 2), "5 element.*holds 4"),
        ([1], (-1, -1), "sizes of 0 or more"),
        ([1], (1,) * 99, "numpy"),
        ([1.5], None, "takes int32"),
    ],
)
def test_data_that_does_not_fit_is_refused(net, data, shape, message):
    with pytest.raises(errors.InvalidArgumentError, match=message):
        net.fill_node("int32", data, shape=shape)


def test_only_what_the_last_run_fetched_can_be_read(net):
    with pytest.raises(errors.NotFoundError, match=r"'x' was not fetched.*has y:0"):
        net.read_node("x")
    with pytest.raises(errors.InvalidArgumentError, match="must feed"):
        net.run_inference(["y", "bool_out"])
    with pytest.raises(errors.NotFoundError, match="'y' was not fetched"):
        net.read_node("y")


def test_runs_are_counted_and_timed(net):
    first = net.last_run_time
    net.run_inference(["y"])
    assert net.run_count == 2
    assert first > 0
    assert net.mean_run_time == pytest.approx((first + net.last_run_time) / 2)


def test_instances_share_nothing(graph_def):
    nets = [tfpkg.InferenceInterface() for _ in range(20)]
    for number, net in enumerate(nets):
        net.initialize(graph_def)
        net.fill_node("int32", number)
    nets.pop().close()
    for net in nets:
        net.run_inference(["int32_out"])
    assert [net.read_node("int32_out") for net in nets] == list(range(19))


def test_use_after_close_raises(net, graph_def):
    net.close()
    uses = [(net.initialize, graph_def), (net.run_inference, ["y"]), (net.read_node, "y")]
    for method, *args in [*uses, (net.fill_node, "x", 1)]:
        with pytest.raises(errors.ClosedError):
            method(*args)

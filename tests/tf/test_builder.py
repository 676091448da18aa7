import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfpkg
from tfpkg import errors

TYPES = [np.dtype(name) for name in ("float32", "int64", "bool", "complex128", "object")]
VALUES = {
    "string": st.binary(max_size=40),
    "int": st.integers(-(2**63), 2**63 - 1),
    "float": st.floats(width=32, allow_nan=False),
    "bool": st.booleans(),
    "type": st.sampled_from([*TYPES, "qint8", "resource", "variant"]),
    "shape": st.none() | st.lists(st.none() | st.integers(0, 1000), max_size=5).map(tuple),
}


def placeholder(graph, name="x"):
    return graph.op_builder("Placeholder", name).set_attr_type("dtype", np.float32).build().output()


def test_a_chain_of_calls_builds_an_operation(graph, session):
    x, first = placeholder(graph), graph.op_builder("NoOp", "first").build()
    total = (
        graph.op_builder("AddN", "total")
        .add_input_list([x, "x:0"])
        .add_control_input(first)
        .set_device("/device:CPU:0")
        .build()
    )
    negated = graph.op_builder("Neg", "negated").add_input(total.output(0)).build()
    assert (total.type, total.device, total.inputs) == ("AddN", "/device:CPU:0", [x, x])
    assert total.control_inputs == [first]
    assert session.run(negated.output(0), {x: 2}) == -4


@pytest.mark.parametrize("kind", VALUES)
@given(data=st.data())
def test_attributes_read_back(kind, data):
    one, many = data.draw(VALUES[kind]), data.draw(st.lists(VALUES[kind], max_size=4))
    builder = tfpkg.Graph().op_builder("NoOp", "op")
    getattr(builder, f"set_attr_{kind}")("_one", one)
    getattr(builder, f"set_attr_{kind}_list")("_many", many)
    exported = builder.build().graph.to_graph_def()
    assert tfpkg.Graph.load(exported).operation("op").attrs == {"_one": one, "_many": many}


def test_tensor_attributes_read_back(graph):
    tensors = [tfpkg.Tensor([[1, 2]], "qint8"), [b"a\0", "é"], np.empty((0, 3)), np.arange(2000)]
    builder = graph.op_builder("NoOp", "op").set_attr_tensor("_one", 1.5)
    operation = (
        builder.set_attr_tensor_list("_many", tensors).set_attr_tensor_list("_no", []).build()
    )
    many = operation.get_attr("_many")
    assert [tensor.type_name for tensor in many] == ["qint8", "string", "float64", "int64"]
    assert [tensor.shape for tensor in many] == [(1, 2), (2,), (0, 3), (2000,)]
    assert many[1].numpy().tolist() == [b"a\0", "é".encode()]
    assert many[3].numpy().tolist() == list(range(2000))
    assert operation.get_attr("_one").numpy() == np.float32(1.5)
    assert operation.get_attr("_no") == []


def test_set_attr_goes_by_the_definition(graph):
    given = {"component_types": [np.int32, "string"], "shapes": [[-1, 2], None], "capacity": 3}
    builder = graph.op_builder("FIFOQueueV2", "queue").set_attr("shared_name", "a\0b")
    for name, value in given.items():
        builder.set_attr(name, value)
    assert builder.build().attrs == {
        "capacity": 3,
        "component_types": [np.int32, object],
        "container": b"",
        "shapes": [(None, 2), None],
        "shared_name": b"a\0b",
    }
    leaky = graph.op_builder("LeakyRelu", "leaky").add_input(placeholder(graph))
    assert leaky.set_attr("alpha", 2).build().get_attr("alpha") == 2.0


@pytest.mark.parametrize(
    ("setter", "name", "value", "message"),
    [
        ("set_attr", "dtyp", np.int32, "no attribute 'dtyp'; it has dtype, shape"),
        ("set_attr", "_hidden", 1, "use a typed setter"),
        ("set_attr_int", "dtype", 1, "takes type, not int"),
        ("set_attr_type", "dtype", None, "no type None"),
        ("set_attr_type", "dtype", "datetime64[s]", "no type 'datetime64"),
        ("set_attr_shape", "shape", [-2], "the size -2"),
        ("set_attr_shape", "shape", [2**40, None, 2**40], "too large"),
        ("set_attr_shape", "shape", [1] * 255, "at most 254 axes"),
        ("set_attr_shape", "shape", 3, "a sequence of sizes"),
        ("set_attr_shape", "shape", [1.5], "must be an int"),
        ("set_attr_int", "_a", 2**63, "overflows"),
        ("set_attr_int", "_a", 1.5, "must be an int"),
        ("set_attr_int", "_a\0b", 1, "NUL"),
        ("set_attr_float", "_a", 1e39, "overflows"),
        ("set_attr_float", "_a", [1.0], "must be a float"),
        ("set_attr_bool", "_a", "no", "must be a bool"),
        ("set_attr_string", "_a", 1, "must be str or bytes"),
        ("set_attr_string_list", "_a", "abc", "must be a list"),
        ("set_attr_string", "_class", "loc:@x", r"takes list\(string\)"),
    ],
)
def test_a_bad_attribute_is_refused(graph, setter, name, value, message):
    with pytest.raises(errors.Error, match=message):
        getattr(graph.op_builder("Placeholder", "x"), setter)(name, value)


def test_use_after_build_raises(graph):
    builder = graph.op_builder("NoOp", "op")
    builder.build()
    for use in (
        builder.build,
        lambda: builder.set_device(""),
        lambda: builder.set_attr_int("_", 1),
    ):
        with pytest.raises(errors.FailedPreconditionError, match="'op' is already built"):
            use()


def test_a_closed_graph_raises(graph):
    x, builder = placeholder(graph), graph.op_builder("Neg", "op")
    graph.close()
    for use in (builder.build, lambda: builder.add_input(x), lambda: graph.op_builder("Neg", "b")):
        with pytest.raises(errors.ClosedError, match=r"^the graph is closed"):
            use()


def test_a_closed_tensor_raises(graph):
    with tfpkg.Tensor(1) as tensor:
        pass
    with pytest.raises(errors.ClosedError, match="the tensor is closed"):
        graph.op_builder("Const", "c").set_attr_tensor("value", tensor)


@pytest.mark.parametrize(
    ("method", "wrap", "what"),
    [
        ("add_input", lambda x: x, "the input 'x:0'"),
        ("add_input_list", lambda x: [x], "the input 'x:0'"),
        ("add_control_input", lambda x: x.operation, "the control input 'x'"),
    ],
)
def test_an_input_from_another_graph_raises(graph, method, wrap, what):
    other = tfpkg.Graph()
    add, stranger = getattr(graph.op_builder("Neg", "op"), method), wrap(placeholder(other))
    with pytest.raises(errors.InvalidArgumentError, match=f"{what} belongs to a different graph"):
        add(stranger)
    other.close()
    with pytest.raises(errors.ClosedError, match=f"{what} belongs to a graph that is closed"):
        add(stranger)


@pytest.mark.parametrize("index", [-1, 1, 2**40])
def test_an_output_index_out_of_range_raises(graph, index):
    with pytest.raises(errors.OutOfRangeError, match="'x' has 1 output"):
        placeholder(graph).operation.output(index)


def test_a_duplicate_name_raises(graph):
    placeholder(graph)
    with pytest.raises(errors.AlreadyExistsError, match="already has an operation 'x'"):
        placeholder(graph)


def test_an_unknown_op_raises(graph):
    with pytest.raises(errors.NotFoundError, match="unknown op 'Matmul'; did you mean 'MatMul'"):
        graph.op_builder("Matmul", "op")


@pytest.mark.parametrize("name", ["", "a b", "x:0", "^x", "_x", "é", "a\0b", 3])
def test_a_name_that_would_break_every_later_run_is_refused(graph, name):
    with pytest.raises(errors.Error, match="name"):
        graph.op_builder("NoOp", name)


@pytest.mark.parametrize("device", ["/cpu:0", "/device:GPU:*", "/job:localhost/task:0", "cpu:0"])
def test_devices_may_be_named_in_part(graph, session, device):
    assert session.run(graph.op_builder("NoOp", "op").set_device(device).build()) is None


@pytest.mark.parametrize("device", ["nonsense", "/cpu", "/task:x", "/job:1"])
def test_a_malformed_device_is_refused(graph, device):
    with pytest.raises(errors.InvalidArgumentError, match="write it like"):
        graph.op_builder("NoOp", "op").set_device(device)


def test_what_the_library_would_abort_on_is_refused(graph):
    constant = graph.op_builder("Const", "c").set_attr("dtype", np.int32).set_attr("value", [1.0])
    with pytest.raises(errors.InvalidArgumentError, match="dtype int32 but a value of float32"):
        constant.build()
    unpack = graph.op_builder("Unpack", "u").add_input(placeholder(graph))
    with pytest.raises(errors.InvalidArgumentError, match="over 1,048,576 outputs"):
        unpack.set_attr("num", 2**31 - 1).build()


def test_failed_and_abandoned_builders_leave_the_graph_usable(graph, ops, session):
    row, column = ops.constant([[1.0, 2.0]], name="row"), ops.constant([[3.0], [4.0]], name="col")
    graph.op_builder("Neg", "op").add_input(row)
    for inputs in ([], [row], [row, row], [row, column, column]):
        builder = graph.op_builder("MatMul", "op")
        for item in inputs:
            builder.add_input(item)
        with pytest.raises(errors.InvalidArgumentError):
            builder.build()
    assert [operation.name for operation in graph] == ["row", "col"]
    retried = graph.op_builder("MatMul", "op").add_input(row)
    with pytest.raises(errors.InvalidArgumentError):
        retried.build()
    assert session.run(retried.add_input(column).build().output()) == 11

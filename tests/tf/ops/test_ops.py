import inspect
import pydoc
import threading
from pathlib import Path

import numpy as np
import pytest

import support
import tfpkg
from tfpkg import errors
from tfpkg.tf._capi import registry

# An op and its kernel, through the plugin functions of the C API.
TWICE = """
#include <stddef.h>
#include <stdint.h>
void *TF_NewStatus(void), *TF_NewOpDefinitionBuilder(const char *), *TF_TensorData(void *);
void TF_OpDefinitionBuilderAddInput(void *, const char *), TF_DeleteTensor(void *);
void TF_OpDefinitionBuilderAddOutput(void *, const char *), TF_RegisterOpDefinition(void *, void *);
void TF_OpDefinitionBuilderSetShapeInferenceFunction(void *, void (*)(void *, void *));
void TF_ShapeInferenceContextSetUnknownShape(void *, void *);
void *TF_NewKernelBuilder(const char *, const char *, void *, void (*)(void *, void *), void *);
void TF_RegisterKernelBuilder(const char *, void *, void *);
void TF_GetInput(void *, int, void **, void *);
void *TF_AllocateOutput(void *, int, int, const int64_t *, int, size_t, void *);

static void *status;

static void compute(void *kernel, void *context) {
    void *x, *y = TF_AllocateOutput(context, 0, 1, NULL, 0, sizeof(float), status);
    TF_GetInput(context, 0, &x, status);
    *(float *)TF_TensorData(y) = 2 * *(float *)TF_TensorData(x);
    TF_DeleteTensor(x);
    TF_DeleteTensor(y);
}

__attribute__((constructor)) static void add_op(void) {
    void *op = TF_NewOpDefinitionBuilder("TwiceOver");
    status = TF_NewStatus();
    TF_OpDefinitionBuilderAddInput(op, "x: float");
    TF_OpDefinitionBuilderAddOutput(op, "y: float");
    TF_OpDefinitionBuilderSetShapeInferenceFunction(op, TF_ShapeInferenceContextSetUnknownShape);
    TF_RegisterOpDefinition(op, status);
    void *kernel = TF_NewKernelBuilder("TwiceOver", "CPU", NULL, compute, NULL);
    TF_RegisterKernelBuilder("TwiceOver", kernel, status);
}
"""


def test_every_op_of_the_library_is_a_documented_method(ops):
    methods = [getattr(ops, name) for name in dir(ops) if not hasattr(tfpkg.Ops, name)]
    methods = list(filter(inspect.ismethod, methods))
    public = {op.name for op in registry.all_op_defs() if not op.name.startswith("_")}
    assert len(public) > 1000
    assert {method.__doc__.split("`")[1] for method in methods} == public
    assert all("name" in inspect.signature(method).parameters for method in methods)


@pytest.mark.parametrize(
    ("name", "op_type"),
    [
        ("add_v2", "AddV2"),
        ("conv2d_backprop_input_v2", "Conv2DBackpropInputV2"),
        ("top_k_v2", "TopKV2"),
        ("l2_loss", "L2Loss"),
        ("tf_record_reader_v2", "TFRecordReaderV2"),
        ("fft2d", "FFT2D"),
        ("assert_", "Assert"),
    ],
)
def test_names_are_snake_case(ops, name, op_type):
    assert f"`{op_type}`" in getattr(ops, name).__doc__


def test_help_shows_inputs_attributes_and_outputs(ops):
    text = pydoc.render_doc(ops.conv2d, renderer=pydoc.plaintext)
    assert "conv2d(input,filter,strides,padding,*," in "".join(text.split())  # 3.13 wraps it.
    assert "data_format='NHWC'" in text
    assert "padding: string; one of SAME, VALID, EXPLICIT" in text
    assert "output: T" in text


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda ops: ops.add(1, 2), np.int32(3)),
        (lambda ops: ops.add(1, 2.5), np.float32(3.5)),
        (lambda ops: ops.add(1, 2**40), np.int64(2**40 + 1)),
        (lambda ops: ops.add(np.uint8(1), 2), np.uint8(3)),
        (lambda ops: ops.add(0.1, ops.constant(0, np.float64)), np.float64(0.1)),
        (lambda ops: ops.add(1, 2, T=np.int16), np.int16(3)),
        (lambda ops: ops.sqrt(4), np.float32(2)),
        (lambda ops: ops.sum([1.0, 2.0], 0), np.float32(3)),
        (lambda ops: ops.reshape([1.0], []), np.float32(1)),
        (lambda ops: ops.cast(1.5, np.int64), np.int64(1)),
        (lambda ops: ops.add_n([1, ops.constant(2.0), 3]), np.float32(6)),
        (lambda ops: ops.identity_n([True, 2.0])[1], np.float32(2)),
        (lambda ops: ops.identity_n([1], T=[np.int8])[0], np.int8(1)),
        (lambda ops: ops.string_length("é", unit="UTF8_CHAR"), np.int32(1)),
        (lambda ops: ops.dequantize(tfpkg.Tensor(255, "quint8"), 0, 6), np.float32(6)),
    ],
)
def test_python_values_become_constants_of_the_type_that_the_op_needs(ops, session, make, expected):
    result = session.run(make(ops))
    assert (result.dtype, result) == (expected.dtype, expected)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda ops: ops.add(ops.constant(1), 0.5), "input 'y' of Add takes int32 but got float"),
        (lambda ops: ops.add(ops.constant(1, np.uint8), 256), "overflows"),
        (lambda ops: ops.add(ops.constant(1), ops.constant(1.0)), "Inconsistent|does not match"),
        (lambda ops: ops.add(1), r"add\(x, y.*missing a required argument: 'y'"),
        (lambda ops: ops.neg([ops.constant(1)]), r"ops\.pack"),
        (lambda ops: ops.add_n(1), "must be a list"),
        (lambda ops: ops.identity_n([1], T=[]), "0 type"),
        (lambda ops: ops.read_variable_op(1, np.int32), "takes a resource"),
        (lambda ops: ops.neg(tfpkg.Ops(tfpkg.Graph()).constant(1)), "different graph"),
    ],
)
def test_a_wrong_argument_is_named(ops, make, message):
    with pytest.raises(errors.Error, match=message):
        make(ops)


def test_an_unknown_op_suggests_the_right_one(ops):
    with pytest.raises(AttributeError, match="no op 'matmul'; did you mean 'mat_mul'"):
        ops.matmul  # noqa: B018


def test_results_take_the_form_of_the_ops_outputs(ops, session):
    top = session.run(ops.top_k_v2([1, 3, 2], 1))
    assert (top.values, top.indices) == (3, 1)
    assert session.run(ops.split(0, [1, 2], num_split=2)) == [1, 2]
    assert isinstance(ops.no_op(), tfpkg.Operation)


def test_names_are_made_unique_unless_given(graph, ops):
    ops.no_op(name="NoOp_1")
    assert [tfpkg.Ops(graph).no_op().name for _ in range(3)] == ["NoOp", "NoOp_2", "NoOp_3"]
    with pytest.raises(errors.AlreadyExistsError):
        ops.no_op(name="NoOp_1")


def test_a_name_that_was_given_out_is_not_given_again_before_it_is_used(graph):
    assert [*map(graph._unique_name, ["a_1", "a", "a", "a_2"])] == ["a_1", "a", "a_2", "a_2_1"]


def test_variables_are_distinct_unless_they_share_a_name(ops, session):
    variables = [ops.var_handle_op(np.int32, []) for _ in range(2)]
    variables.append(ops.var_handle_op(np.int32, [], shared_name=variables[0].operation.name))
    session.run(list(map(ops.assign_variable_op, variables, [1, 2])))
    assert session.run([ops.read_variable_op(handle, np.int32) for handle in variables]) == [
        1,
        2,
        1,
    ]


def test_scopes_nest_and_end(ops):
    first, second = ops.no_op(), ops.no_op()
    with ops.name_scope("a"), ops.device("/cpu:0"), ops.control_dependencies([first]):
        with ops.name_scope("b"), ops.device(""), ops.control_dependencies([second]):
            inner = ops.no_op(name="op")
        outer = ops.no_op()
    assert [(op.name, op.device, op.control_inputs) for op in (inner, outer, ops.no_op())] == [
        ("a/b/op", "", [first, second]),
        ("a/NoOp", "/cpu:0", [first]),
        ("NoOp_2", "", []),
    ]


def test_a_scope_holds_only_for_its_thread(graph, ops):
    with ops.name_scope("mine"):
        thread = threading.Thread(target=ops.no_op)
        thread.start()
        thread.join()
    assert [operation.name for operation in graph] == ["NoOp"]


@pytest.mark.linux_only
def test_an_op_library_adds_ops(compile_library):
    libraries = Path(tfpkg.native_library("tensorflow").path).parent.glob("libtensorflow*.so.2")
    library = compile_library("twice.so", TWICE, *libraries)
    code = """
        import sys, pytest, tfpkg
        text = b'''node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT }}}
                   node { name: "y" op: "TwiceOver" input: "x" }'''
        ops = tfpkg.Ops(tfpkg.Graph())
        assert not hasattr(ops, "twice_over")
        pytest.raises(tfpkg.errors.UnsupportedOpError, tfpkg.load, text)
        for _ in range(2):
            assert tfpkg.load_op_library(sys.argv[1]) == ["TwiceOver"]
        assert tfpkg.load(text)(4)["y:0"] == 8
        assert tfpkg.Session(ops.graph).run(ops.twice_over(5)) == 10
    """
    support.run_python(code, library)


def test_a_file_that_is_no_op_library_raises(tmp_path):
    with pytest.raises(errors.LibraryLoadError, match="there is no op library"):
        tfpkg.load_op_library(tmp_path / "ops.so")
    (tmp_path / "ops.so").write_text("not a library")
    with pytest.raises(errors.LibraryLoadError, match=r"ops\.so.*must be built for"):
        tfpkg.load_op_library(tmp_path / "ops.so")

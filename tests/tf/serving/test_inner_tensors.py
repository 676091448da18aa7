"""`outputs=` on a SavedModel, and the errors that name an inner op."""

import pickle

import numpy as np
import pytest

import support
import tfpkg
from found import FOLDER, IMAGES, ROWS, TOKENS, WORDS, assert_answer, only
from tfpkg import errors
from tfpkg._opening import finding
from tfpkg.tf._serving.describing import describe

KERAS = FOLDER / "keras3"
SEEN = "net/seen/Tanh:0"


def inner_tensors(folder):
    return describe(finding.find(folder), tensors=True).tensors["serving_default"]


def test_an_inner_tensor_needs_only_the_inputs_that_reach_it():
    model = tfpkg.load(KERAS, outputs=[SEEN])
    assert repr(model.default_signature) == (
        f"<Signature serving_default(image: float32[?, 4, 4, 2]) -> {SEEN}: float32[?, 2]>"
    )
    for outputs in model(IMAGES), model(image=IMAGES, tokens=TOKENS), model.predict(IMAGES):
        assert_answer(outputs, "keras3.seen")


def test_every_listed_tensor_can_be_fetched_beside_the_signatures_outputs():
    specs = [spec for _, spec in inner_tensors(KERAS)]
    model = tfpkg.load(KERAS, outputs=["output_0", *(spec.name for spec in specs)])
    outputs = model(image=IMAGES, tokens=TOKENS)
    assert_answer({"": outputs["output_0"]}, "keras3.scores")
    assert_answer({"": outputs[SEEN]}, "keras3.seen")
    for spec in specs:
        value = outputs[spec.name]
        assert (value.dtype, value.ndim) == (spec.dtype, len(spec.shape)), spec


def test_a_function_and_a_tensorflow_1_graph_have_inner_tensors_too():
    product = tfpkg.load(FOLDER / "functions", outputs="product")(ROWS)["product"]
    assert product.min() < 0
    assert_answer({"": np.maximum(product, 0)}, "functions.encoder")
    listed = {spec.name: (op, str(spec)) for op, spec in inner_tensors(FOLDER / "simple_save")}
    assert listed["ids:0"] == ("Identity", "int64[?]")
    assert only(tfpkg.load(FOLDER / "simple_save", outputs="ids:0")(WORDS)).tolist() == [2, 3, 0]


def test_an_inner_read_still_comes_after_the_write_before_it():
    model = tfpkg.load(FOLDER / "functions", signature="tick", outputs="ReadVariableOp")
    assert [only(model()), only(model())] == [1, 2]


@pytest.mark.parametrize(
    ("folder", "name", "cause"),
    [
        (KERAS, "net/seen/Tan", "did you mean 'net/seen/Tanh'"),
        (KERAS, "net/seen/Tanh:1", "has 1 output"),
        (KERAS, "serving_default_image:3", "has 1 output"),
        (support.FIXTURES / "tf" / "words", "Softsign", "pass signature=.*softsign"),
    ],
)
def test_a_name_that_leads_nowhere_is_refused_at_load(folder, name, cause):
    with pytest.raises(ValueError, match=cause):
        tfpkg.load(folder, outputs=[name])


@pytest.fixture(scope="module")
def keras():
    with tfpkg.load(KERAS) as model:
        yield model


def test_one_input_of_another_rank_is_refused_before_any_op_runs(keras):
    message = r"^input 'image' takes float32\[\?, 4, 4, 2\] but got float32\[4, 4, 2\]"
    with pytest.raises(errors.InvalidArgumentError, match=message):
        keras(image=np.zeros((4, 4, 2)), tokens=TOKENS)


@pytest.mark.parametrize(("shape", "runs"), [((2, 5, 5, 2), True), ((2, 4, 4, 1), False)])
def test_a_failure_names_the_op_and_the_input_with_the_wrong_shape(keras, shape, runs):
    with pytest.raises(errors.StatusError, match=r"^op 'net/") as caught:
        keras(image=np.zeros(shape), tokens=TOKENS)
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, ValueError)
    assert isinstance(error, type(caught.value.__cause__) if runs else errors.InvalidArgumentError)
    assert f"input 'image' takes float32[?, 4, 4, 2] but got float32{list(shape)}" in str(error)


def test_an_id_outside_an_embedding_names_only_the_input_that_holds_it(keras):
    with pytest.raises(errors.InvalidArgumentError, match=r"op 'net/embed.*\[0, 7\)") as caught:
        keras(image=IMAGES, tokens=TOKENS + 5)
    assert "input 'tokens' takes int32[?, 3] and got int32[2, 3]" in str(caught.value)
    assert "image" not in str(caught.value)


def test_a_failure_inside_a_loop_names_the_input():
    with pytest.raises(ValueError, match=r"(?s)^op .*input 'x:0' takes float32\[\?, 3, 3\] but"):
        tfpkg.load(FOLDER / "frozen_loop.pb")(np.zeros((1, 3, 5)))


def test_a_failure_that_no_input_causes_is_no_value_error():
    text = b"""
        node { name: "v" op: "VariableV2" attr { key: "dtype" value { type: DT_FLOAT } }
               attr { key: "shape" value { shape {} } } }
        node { name: "y" op: "Neg" input: "v" attr { key: "T" value { type: DT_FLOAT } } }
    """
    with pytest.raises(errors.FailedPreconditionError, match="load the checkpoint") as caught:
        tfpkg.load(text)()
    assert not isinstance(caught.value, ValueError)

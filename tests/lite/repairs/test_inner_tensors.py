"""`outputs=`, `experimental_preserve_all_tensors`, and the outputs of a detector."""

import pickle
import zipfile

import numpy as np
import pytest
from numpy.testing import assert_allclose

import flex_models
import support
import tfpkg
from tfpkg import errors
from tfpkg._opening.finding import find
from tfpkg.cli._describing import describe
from tfpkg.lite._format.subgraphs import inner_tensors

INPUTS = {"tokens": [[1, 6], [0, 2]], "extra": np.float32([[0.5] * 4, [-0.5] * 4]), "scale": 2}
TABLE, WEIGHTS = (np.random.default_rng(2).normal(size=shape) for shape in [(7, 4), (4, 3)])
FEATURES = np.maximum(TABLE[INPUTS["tokens"]].mean(1) + INPUTS["extra"], 0)
SCORES = 2 * np.exp(FEATURES @ WEIGHTS) / np.exp(FEATURES @ WEIGHTS).sum(1, keepdims=True)


def inner_names(path):
    with tfpkg.load(path) as model:
        file = model._backend.model
        found = inner_tensors(file.schema, file.entries["serving_default"])
    return {name: inner.op for name, inner in found.items()}


def named(path, op):
    return next(name for name, found in inner_names(path).items() if found == op)


@pytest.mark.parametrize("xnnpack", [True, False])
@pytest.mark.parametrize("name", ["classifier", "classifier_with_offsets"])
def test_classifier_gives_its_features_beside_its_scores_in_the_order_asked(name, xnnpack):
    support.needs_lite_version(2, 15 if "offsets" in name else 14)  # 2.14 cannot run that model.
    path = support.lite_model(name)
    names = ["scores", named(path, "ADD"), named(path, "GATHER")]
    with tfpkg.load(path, outputs=names, xnnpack=xnnpack) as model:
        assert list(model.signatures) == ["serving_default"]
        assert model.default_signature.outputs[names[1]].shape == (None, 4)
        for outputs in model(INPUTS), pickle.loads(pickle.dumps(model))(INPUTS):
            assert list(outputs) == names
            expected = SCORES, FEATURES, TABLE[INPUTS["tokens"]]
            for got, want in zip(outputs.values(), expected, strict=True):
                assert_allclose(got, want, atol=1e-5)


def test_tensor_of_another_signature_selects_that_signature():
    support.needs_lite("TfLiteInterpreterGetSignatureRunner")
    with tfpkg.load(support.lite_model("classifier"), outputs="size") as model:
        assert list(model.signatures) == ["other"]
        assert model([-1, 2])["size"].tolist() == [1, 2]


def test_ops_past_the_chosen_tensor_neither_run_nor_need_to_exist():
    with tfpkg.load(support.lite_model("custom"), outputs=["twice"], custom_ops={"Sinh": abs}) as m:
        assert m(x=[-1, 2, 3], y=[0, 0, 0])["twice"].tolist() == [2, 4, 6]


def test_state_still_changes_when_no_chosen_tensor_depends_on_the_change():
    with tfpkg.load(flex_models.path("word_counts"), outputs=["before"]) as model:
        assert [model(["a"])["before"].item() for _ in range(3)] == [0, 1, 2]


def test_sequence_inside_a_recurrent_model():
    path = flex_models.path("lstm_gru")
    inputs, expected = flex_models.calls("lstm_gru")[1]
    *_, last = (name for name, op in inner_names(path).items() if op == "FlexTensorListStack")
    with tfpkg.load(path, outputs=[last]) as model:
        assert_allclose(model(inputs)[last], [expected["y"]], atol=1e-5)


def test_nameless_tensor_goes_by_its_index():
    with tfpkg.load(support.lite_model("nameless"), outputs=["tensor_2"]) as model:
        assert model(input_0=[5, 7], input_1=[1, 2])["tensor_2"].tolist() == [4, 5]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["embed"], r"no tensor 'embed' \(the closest are \['embedding/.*inspect --tensors"),
        (["scores", "size"], "no one signature computes all"),
        ([], "names no tensor"),
    ],
)
def test_wrong_names_are_refused(names, message):
    with pytest.raises(ValueError, match=message) as caught:
        tfpkg.load(support.lite_model("classifier"), outputs=names)
    assert isinstance(caught.value, errors.Error)


def dump_layers(content, module_name, xnnpack=True):
    """A script that reads every layer's output, with only its import as an argument."""
    import importlib

    import numpy as np

    module = importlib.import_module(module_name)
    resolver = module.OpResolverType["AUTO" if xnnpack else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"]
    interpreter = module.Interpreter(
        model_content=content,
        experimental_preserve_all_tensors=True,
        experimental_op_resolver_type=resolver,
    )
    ops = interpreter._get_ops_details()
    interpreter.allocate_tensors()
    for port in interpreter.get_input_details():
        values = np.random.default_rng(0).uniform(0, 3, port["shape"])
        interpreter.set_tensor(port["index"], values.astype(port["dtype"]))
    interpreter.invoke()
    indices = [index for op in ops for index in op["outputs"]]
    facts = (
        [{key: str(value).replace("bool_", "bool") for key, value in op.items()} for op in ops],
        [interpreter._get_tensor_details(index, 0)["name"] for index in indices],
        [port["index"] for port in interpreter.get_output_details()],
        interpreter._get_full_signature_list(),
    )
    return facts, [interpreter.get_tensor(index) for index in indices]


def assert_same_layers(oracle, content, xnnpack=True):
    facts, values = dump_layers(content, "tfpkg.lite")
    their_facts, their_values = oracle.call(
        dump_layers, content, "ai_edge_litert.interpreter", xnnpack
    )
    assert facts == their_facts
    for ours, theirs in zip(values, their_values, strict=True):
        assert_allclose(ours, theirs, atol=1e-4 * np.abs(theirs).max())


@pytest.mark.parametrize("name", ["classifier", "triple", "quantized", "select"])
def test_every_layer_is_what_googles_interpreter_preserves(oracle, name):
    support.needs_lite_version(2, 21)
    assert_same_layers(oracle, support.lite_model(name).read_bytes())


def test_every_layer_of_a_model_with_half_precision_weights(oracle, mediapipe_wheel):
    support.needs_lite_version(2, 21)
    with zipfile.ZipFile(mediapipe_wheel) as wheel:
        content = wheel.read("mediapipe/modules/face_detection/face_detection_short_range.tflite")
    # With XNNPACK, Google's interpreter leaves the weights unwritten.
    assert_same_layers(oracle, content, xnnpack=False)


@pytest.mark.parametrize("outputs", [None, ["output", "weights"]])
def test_unpacked_weights_are_written_when_they_are_an_output(outputs):
    with tfpkg.load(support.lite_model("half_weights"), outputs=outputs) as model:
        results = model([[10, 10, 10, 10]])
    assert results["weights"].tolist() == [[1, 2, 3, 4]]
    assert results["output"].tolist() == [[11, 12, 13, 14]]


def test_delegates_kernel_follows_the_ops_once_allocated(open_model):
    support.needs_lite("TfLiteXNNPackDelegateCreate")
    interpreter = open_model("triple")
    assert [op["op_name"] for op in interpreter._get_ops_details()] == ["ADD", "ADD", "DELEGATE"]
    assert interpreter._get_op_details(1)["inputs"].tolist() == [1, 0]
    with pytest.raises(errors.OutOfRangeError, match="no node 3"):
        interpreter._get_op_details(3)


def test_input_of_a_loop_that_has_ended_cannot_be_read(open_model):
    support.needs_lite_version(2, 14)  # Before, a loop's body had memory of its own.
    interpreter = open_model("lookup_in_loop")
    ports = interpreter.get_input_details()
    interpreter.run_for_multiple_inputs_outputs([np.ones(p["shape"], p["dtype"]) for p in ports])
    body = interpreter.num_subgraphs() - 1
    with pytest.raises(errors.FailedPreconditionError, match="belongs to a loop"):
        interpreter.get_tensor(0, body)


def test_detectors_outputs_are_described_with_their_true_shapes():
    path = support.lite_model("detector")
    shapes = {"boxes": (1, 4, 4), "classes": (1, 4), "found_scores": (1, 4), "count": (1,)}
    with tfpkg.load(path) as model:
        outputs = model.default_signature.outputs
        assert {name: spec.shape for name, spec in outputs.items()} == shapes
    outputs = describe(find(path))["signatures"]["serving_default"]["outputs"]
    assert {name: spec["shape"] for name, spec in outputs.items()} == shapes


def test_detectors_outputs_hold_nothing_from_the_image_before(open_model):
    offsets, (crowded, lone) = np.zeros((1, 6, 4), np.float32), np.zeros((2, 1, 6, 3), np.float32)
    crowded[0, :, 2], lone[0, 2, 1] = np.linspace(0.9, 0.6, 6), 0.75
    run = open_model("detector").run_for_multiple_inputs_outputs
    assert run([offsets, crowded])[3] == 4
    boxes, classes, scores, count = run([offsets, lone]).values()
    assert (count, scores.tolist(), classes.tolist()) == (1, [[0.75, 0, 0, 0]], [[0, 0, 0, 0]])
    assert_allclose(boxes[0], [[0.45, 2.2 / 6, 0.55, 2.8 / 6], *[[0] * 4] * 3], atol=1e-6)

"""The public graphs and SavedModels, against their published results and TensorFlow's session."""

import numpy as np
import pytest

import support
import tfpkg


def listing(folder):
    return sorted(path.name for path in (support.SHARED_MODELS / folder).glob("*")) or ["absent"]


def floats(*shape):
    return np.random.default_rng(shape).random(shape, np.float32)


# A serialized tf.Example, with the float features x = 2 and x2 = 4.
EXAMPLE = (
    b"\n\x1f\n\r\n\x01x\x12\x08\x12\x06\n\x04\0\0\0@\n\x0e\n\x02x2\x12\x08\x12\x06\n\x04\0\0\x80@"
)
DETECTION = {"min_size:0": 20, "thresholds:0": [0.6, 0.7, 0.7], "factor:0": 0.709}
# What cannot be made up from a declared type and shape.
GRAPH_INPUTS = {
    "espcn_x2.pb": {"IteratorGetNext:0": floats(1, 8, 8, 1)},
    "fsrcnn_x2.pb": {"IteratorGetNext:0": floats(1, 8, 8, 1)},
    "litert_gather.pbtxt": {"input:0": list("abcdefghij"), "indices:0": [7, 0, 2]},
    "mtcnn.pb": {**DETECTION, "input:0": floats(64, 64, 3) * 255, "thresholds:0": [0, 0, 0]},
}
UNDECLARED_SHAPES = {"serving_counter": (), "serving_half_plus_three": (3, 1)}
TRAINING_GRAPHS = ["rust_regression.pb", "rust_regression_checkpoint.pb"]


def made_up(spec, model):
    if spec.dtype == object:
        return [EXAMPLE]
    declared = UNDECLARED_SHAPES.get(model, (3,)) if spec.shape is None else spec.shape
    shape = [size or 2 for size in declared]
    return (floats(*shape) * 10).astype(spec.dtype) if shape else spec.dtype.type(3)


def tensorflow_runs(path, tags, runs):
    from pathlib import Path

    import tensorflow.compat.v1 as tf
    from google.protobuf import text_format

    with tf.Session(graph=tf.Graph(), config=tf.ConfigProto(allow_soft_placement=True)) as session:
        if tags:
            tf.saved_model.load(session, tags, path)
        else:
            data = Path(path).read_bytes()
            text = path.endswith(".pbtxt")
            parsed = (
                text_format.Parse(data, tf.GraphDef()) if text else tf.GraphDef.FromString(data)
            )
            tf.import_graph_def(parsed, name="")
        return [session.run(fetches, feeds) for fetches, feeds in runs]


def assert_matches_tensorflow(oracle, path, tags=None, given=None):
    runs, results = [], []
    with tfpkg.load(path) as model:
        for signature in model.signatures.values():
            inputs = given or {
                key: made_up(spec, path.name) for key, spec in signature.inputs.items()
            }
            results.append(signature(inputs))
            fetches = {key: spec.name for key, spec in signature.outputs.items()}
            runs.append((fetches, {signature.inputs[key].name: inputs[key] for key in inputs}))
    runs = [
        (fetches, {k: np.asarray(v, object).tolist() for k, v in feeds.items()})
        for fetches, feeds in runs
    ]
    assert results
    for ours, theirs in zip(
        results, oracle.call(tensorflow_runs, str(path), tags, runs), strict=True
    ):
        assert ours.keys() == theirs.keys()
        for key, value in ours.items():
            if value.dtype == object:
                assert value.tolist() == theirs[key].tolist()
            else:
                assert (value.dtype, value.shape) == (theirs[key].dtype, theirs[key].shape)
                np.testing.assert_allclose(value, theirs[key], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize(
    "name", [name for name in listing("graphs") if name not in TRAINING_GRAPHS]
)
def test_a_graph_matches_tensorflow(shared_models, oracle, name):
    assert_matches_tensorflow(oracle, shared_models / "graphs" / name, given=GRAPH_INPUTS.get(name))


@pytest.mark.parametrize("name", listing("saved_models"))
def test_every_signature_matches_tensorflow(shared_models, oracle, name):
    tags = ["train", "serve"] if name == "rust_regression_tags" else ["serve"]
    assert_matches_tensorflow(oracle, shared_models / "saved_models" / name, tags)


@pytest.mark.parametrize("name", TRAINING_GRAPHS)
def test_training_reaches_the_published_weights_as_tensorflow_does(shared_models, oracle, name):
    path, x = shared_models / "graphs" / name, np.linspace(0, 1, 100)
    step = ("train", {"x:0": x.tolist(), "y:0": (0.1 * x + 0.3).tolist()})
    runs = [("init", {}), *[step] * 201, (["w:0", "b:0"], {})]
    session = tfpkg.Session(tfpkg.Graph.load(path))
    *_, ours = (session.run(*run) for run in runs)
    np.testing.assert_allclose(np.ravel(ours), [0.1, 0.3], atol=1e-3)
    np.testing.assert_allclose(
        ours, oracle.call(tensorflow_runs, str(path), None, runs)[-1], atol=1e-3
    )


def test_a_checkpoint_is_saved_and_restored_through_a_string_feed(shared_models, tmp_path):
    graph = tfpkg.Graph.load(shared_models / "graphs" / "rust_regression_checkpoint.pb")
    first, second, file = tfpkg.Session(graph), tfpkg.Session(graph), str(tmp_path / "model")
    first.run("init")
    first.run("save/control_dependency", {"save/Const:0": file})
    second.run("save/restore_all", {"save/Const:0": file})
    assert second.run("w:0") == first.run("w:0")


@pytest.mark.parametrize(
    ("name", "signature", "inputs", "expected"),
    [
        ("graphs/rust_addition.pb", None, {"x:0": 2, "y:0": 40}, 42),
        ("graphs/rust_multiplication.pb", None, {"a:0": [1, 2, 3], "b:0": [4, 5, 6]}, [4, 10, 18]),
        (
            "graphs/hello_tf_c_api.pb",
            None,
            np.ones((1, 5, 12)),
            [[0.4484, 0.34195, 0.54039, 0.643]],
        ),
        ("saved_models/java_tf_function", "add", {"a": 10, "b": 15.5}, 25.5),
        ("saved_models/java_tf_function", "get_variable", 0, 2),
        ("saved_models/java_half_plus_two", None, [[1], [2], [5]], [[2.5], [3], [4.5]]),
        ("saved_models/serving_half_plus_three", None, [[1], [2], [5]], [[3.5], [4], [5.5]]),
        ("saved_models/serving_half_plus_two_tf2", None, [2], [3]),
        ("saved_models/serving_half_plus_two_gpu", None, [[2]], [[3]]),
    ],
)
def test_a_model_gives_its_published_result(shared_models, name, signature, inputs, expected):
    (result,) = tfpkg.load(shared_models / name, signature=signature)(inputs).values()
    assert result.shape == np.shape(expected)
    np.testing.assert_allclose(result, expected, atol=1e-5)


def test_the_face_detector_finds_nothing_in_black(shared_models):
    model = tfpkg.load(shared_models / "graphs" / "mtcnn.pb")
    found = model({**DETECTION, "input:0": np.zeros((64, 64, 3))})
    shapes = {name: array.shape for name, array in found.items()}
    assert shapes == {"prob:0": (0,), "box:0": (0, 4), "landmarks:0": (0, 10)}


@pytest.mark.parametrize("name", ["espcn_x2.pb", "fsrcnn_x2.pb"])
def test_super_resolution_doubles_the_size(shared_models, name):
    model = tfpkg.load(shared_models / "graphs" / name, outputs=["NHWC_output:0"])
    assert model(floats(1, 8, 8, 1))["NHWC_output:0"].shape == (1, 16, 16, 1)


def test_the_counter_counts(shared_models):
    signatures = tfpkg.load(shared_models / "saved_models" / "serving_counter").signatures
    calls = [("get_counter",), ("incr_counter",), ("incr_counter_by", 3), ("reset_counter",)]
    assert [signatures[name](*args)["output"] for name, *args in calls] == [0, 1, 4, 0]

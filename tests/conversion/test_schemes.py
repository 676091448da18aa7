"""`quantize="int8"` and `"auto"`."""

import itertools
import json

import numpy as np
import pytest

import support
import tfpkg
from tfpkg._conversion import schemes, worker
from tfpkg._jobs.job import Job
from tfpkg._opening import finding
from tfpkg._opening.options import Options
from tfpkg.cli import main
from tfpkg.errors import ConversionError
from tfpkg.lite._format.schema import Schema
from tfpkg.lite._format.subgraphs import Subgraph

EXAMPLES = support.ROOT / "examples"
DIGITS = EXAMPLES / "digits_saved_model"
FLOAT32, INT8 = 0, 9


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape).astype("f")


def layer_types(data, op="FULLY_CONNECTED"):
    """For each such op, the types of its weights and of its output."""
    graph = Subgraph(Schema(memoryview(data)), 0)
    narrow = graph.of_type(INT8)
    ends = ((each.inputs[1], each.outputs[0]) for each in graph.ops if each.name == op)
    return [tuple(INT8 if index in narrow else FLOAT32 for index in pair) for pair in ends]


def perceptron(outlier):
    """Six layers. The third has one output that is `outlier` times the others, and is not used."""

    def build(ops, x):
        for number in range(6):
            weights = normal(64, 64, seed=number) / 8
            weights[:, 0] *= outlier if number == 2 else 1
            weights[0] *= number != 3
            x = ops.relu(ops.mat_mul(x, weights))
        ops.identity(x, name="y")

    return build


@pytest.fixture
def convert_here(tmp_path, monkeypatch):
    """Does the child's work in this process, where each quantised model has a given speed-up."""

    folders = (tmp_path / f"model{number}" for number in itertools.count())

    def convert(graph, quantize, rows, tolerance=None, speedups=()):
        upcoming = iter(speedups)
        monkeypatch.setattr(schemes, "_shortest_times", lambda _: [next(upcoming, 2), 1])
        job = Job(Options(), quantize, tolerance, [rows])
        return worker._convert(finding.find(graph), job, None, next(folders))

    return convert


def test_the_command_calibrates_on_a_folder_of_pictures(tmp_path, capsys, oracle):
    def run(path, x):
        from ai_edge_litert.interpreter import Interpreter

        return Interpreter(path).get_signature_runner()(image=x)["probabilities"]

    out = tmp_path / "digits.tflite"
    command = ["convert", DIGITS, EXAMPLES / "images", "-o", out, "--normalize=0,1"]
    assert main([*map(str, command), "--quantize=int8", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["scheme"], report["top1_agreement"], report["held_out"]) == ("int8", 1, 0)
    assert report["speedup"] > 0
    assert set(layer_types(out.read_bytes(), "CONV_2D")) == {(INT8, INT8)}
    scores = oracle.call(run, str(out), np.load(EXAMPLES / "digit.npy"))
    assert (scores.dtype, scores.argmax()) == (np.float32, 7)

    assert main([*map(str, ["compare", DIGITS, out, *command[2:3], command[-1]]), "--json"]) == 1
    compared = json.loads(capsys.readouterr().out)["outputs"]["probabilities"]
    assert compared["error"] == pytest.approx(report["error"], abs=1e-6)


def test_twins_share_the_examples_and_progress_is_told(tmp_path):
    stages, rows = [], normal(40, 6, 3)
    done = tfpkg.convert(
        support.FIXTURES / "conversion" / "recurrent",
        tmp_path / "model.tflite",
        quantize="auto",
        tolerance=0.05,
        examples=rows,
        progress=lambda *stage: stages.append(stage),
    )
    assert done.errors["serve"] == done.errors["serving_default"]
    assert done.error <= 0.05
    assert stages
    assert all(0 <= step < total for _, step, total in stages)
    assert list(tfpkg.load(done.path).signatures) == ["serve", "serving_default"]


def test_an_example_that_is_held_out_is_checked_but_sets_no_range(frozen, convert_here):
    rows = np.ones((8, 64), "f")
    rows[min(worker.trials.held_out(8))] = 3
    with pytest.raises(ConversionError, match="give a larger tolerance, or use quantize='auto'"):
        convert_here(frozen(perceptron(1), (None, 64)), "int8", rows)


def test_a_range_has_room_for_inputs_that_go_further(frozen, convert_here):
    graph = frozen(lambda ops, x: ops.mat_mul(x, np.eye(64, dtype="f") / 2, name="y"), (None, 64))
    rows = np.linspace(1, 2, 4, dtype="f")[:, None] * np.ones(64, "f")
    model = tfpkg.load(convert_here(graph, "int8", rows).data)
    np.testing.assert_allclose(model(rows[:1] * 2.8)["y:0"], 1.4, atol=0.02)


def test_the_search_for_a_mix_stops_short_of_the_tolerance(frozen, convert_here):
    graph, rows = frozen(perceptron(1000), (None, 64)), normal(100, 64)

    def error(tolerance):
        report = convert_here(graph, "auto", rows, tolerance).report
        return report["errors"]["serving_default"]["y:0"]

    tight = error(0.2) * 1.1
    assert error(tight) <= 0.8 * tight


@pytest.mark.parametrize(
    ("speedups", "tolerance", "scheme"),
    [
        ((2, 3, 3), 0.3, "int8"),
        ((3, 2, 2), 0.3, "dynamic"),
        ((1.02, 0.9, 0.9), 0.3, "float32"),
        ((2, 3, 3), 1e-4, "float32"),
    ],
)
def test_auto_takes_the_fastest_within_the_tolerance(
    frozen, convert_here, speedups, tolerance, scheme
):
    graph = frozen(perceptron(1), (None, 64))
    report = convert_here(graph, "auto", normal(40, 64), tolerance, speedups).report
    assert (report["scheme"], report["held_out"]) == (scheme, 10 * (scheme == "int8"))


def test_auto_leaves_the_sensitive_layers_in_float(frozen, convert_here):
    graph, rows = frozen(perceptron(1000), (None, 64)), normal(100, 64)
    result = convert_here(graph, "auto", rows, 0.2)
    assert result.report["scheme"] == "mixed"
    kinds = [output for _, output in layer_types(result.data)]
    assert kinds == [INT8, INT8, FLOAT32, FLOAT32, INT8, INT8]
    expected, got = (tfpkg.load(model)(rows)["y:0"] for model in (graph, result.data))
    assert np.abs(got - expected).max() <= 0.2 * np.abs(expected).max()


def test_int8_keeps_sizes_exact_and_assertions_alive(frozen, convert_here):
    def build(ops, x):
        count = ops.mul(ops.cast(ops.shape(x), DstT=np.float32), 1.5)
        ops.cast(count, DstT=np.int32, name="sizes")
        with ops.control_dependencies([ops.assert_(ops.less(ops.size(x), 6400), ["too many"])]):
            ops.mat_mul(x, normal(64, 4), name="y")

    model = tfpkg.load(convert_here(frozen(build, (None, 64)), "int8", normal(4, 64)).data)
    assert model(normal(90, 64))["sizes:0"].tolist() == [135, 96]
    with pytest.raises(tfpkg.errors.Error, match="too many"):
        model(normal(100, 64))


def test_8_bit_depthwise_weights_reach_a_float_kernel(frozen, convert_here):
    weights = normal(3, 3, 256, 1)

    def build(ops, x):
        ops.depthwise_conv2d_native(x, weights, strides=[1] * 4, padding="SAME", name="y")

    result = convert_here(frozen(build, (None, 4, 4, 256)), "dynamic", normal(2, 4, 4, 256), 0.01)
    assert layer_types(result.data, "DEPTHWISE_CONV_2D") == [(FLOAT32, FLOAT32)]
    assert len(result.data) < weights.nbytes


def test_int8_makes_no_second_copy_of_a_loops_weights(tmp_path):
    source, path = support.FIXTURES / "conversion" / "recurrent", tmp_path / "model.tflite"
    tfpkg.convert(source, path, quantize="int8", examples=normal(8, 5, 3))
    # The loop's first step, which is repeated ahead of it, and then the last layer.
    assert layer_types(path.read_bytes()) == [(FLOAT32, FLOAT32)] * 2 + [(INT8, INT8)]

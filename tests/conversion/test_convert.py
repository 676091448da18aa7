"""`tfpkg.convert` and `tfpkg convert`."""

import json
import os
import shutil
import signal
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import support
import tfpkg
from tfpkg._conversion import converter
from tfpkg._native import protos
from tfpkg._version import CONVERTER_VERSION
from tfpkg.cli import main
from tfpkg.errors import ConversionError, InvalidArgumentError, InvalidTypeError, UnimplementedError

MODELS = support.FIXTURES / "conversion"
DIGITS = support.ROOT / "examples" / "digits_saved_model"


@pytest.fixture
def out(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "model.tflite"


def test_an_lstm_keeps_its_signatures_and_open_axes(out):
    done = tfpkg.convert(MODELS / "recurrent", out)
    assert (done.path, done.size) == (out, out.stat().st_size)
    assert not done.flex_ops
    assert not done.needs_libtensorflow
    assert "serve(steps: float32[3, 48, 3])" in done.checked_calls
    with tfpkg.load(MODELS / "recurrent") as original, tfpkg.load(out) as converted:
        assert repr(dict(converted.signatures)) == repr(dict(original.signatures))
        # The two names share one subgraph, which each call resizes under the other.
        assert len({e.subgraph for e in converted._backend.model.schema.signatures.values()}) == 1
        for name, batch in zip(["serve", "serving_default"] * 3, (2, 5, 2, 2, 7, 5), strict=True):
            x = np.random.default_rng(batch).normal(size=(batch, 6, 3))
            got = converted.signatures[name](x)["output_0"]
            np.testing.assert_allclose(got, original(x)["output_0"], atol=1e-6)


def test_tables_come_from_assets_and_checkpoints(out):
    tfpkg.convert(MODELS / "vocabulary", out, signature="serving_default")
    got = tfpkg.load(out)(["blue", "pink", "red"])
    assert got["listed"].tolist() == [2, -1, 0]
    assert got["learnt"].tolist() == [70, 80, -1]


@pytest.mark.parametrize(
    ("signature", "reason"), [("learn", "a table that changes"), ("read", "has no assets")]
)
def test_what_lite_cannot_keep_is_refused(out, signature, reason):
    with pytest.raises(ConversionError, match=reason):
        tfpkg.convert(MODELS / "vocabulary", out, signature=signature)


def test_a_frozen_graph_keeps_its_flex_ops_assertions_and_unknown_ranks(out, frozen):
    def build(ops, x):
        scale = ops.placeholder(dtype=np.float32, name="scale")
        small = ops.less(ops.max(x, [0, 1, 2]), 10.0)
        with ops.control_dependencies([ops.assert_(small, ["too large"])]):
            ops.mul(ops.matrix_determinant(x), scale, name="y")

    done = tfpkg.convert(frozen(build, (None, 2, 2)), out)
    assert (done.flex_ops, done.needs_libtensorflow) == (("MatrixDeterminant",), True)
    with tfpkg.load(out) as model:
        assert model.default_signature.inputs["scale:0"].shape is None
        given = {"x:0": np.array([[[1, 2], [3, 4]]]), "scale:0": [1, 10]}
        np.testing.assert_allclose(model(given)["y:0"], [-2, -20], rtol=1e-6)
        with pytest.raises(tfpkg.errors.Error, match="too large"):
            model({**given, "x:0": given["x:0"] * 5})


def test_a_mismatch_leaves_the_earlier_file(out, frozen):
    graph = frozen(lambda ops, x: ops.add(x, ops.random_uniform([2], dtype=np.float32), name="y"))
    out.write_bytes(b"earlier")
    with pytest.raises(ConversionError, match=r"'y:0' of .*float32\[[13], 2\].* differs"):
        tfpkg.convert(graph, out)
    assert [file.read_bytes() for file in out.parent.iterdir()] == [b"earlier"]


def test_a_signature_may_have_a_variables_name(out, tmp_path):
    folder = shutil.copytree(MODELS / "gated", tmp_path / "model")
    saved = protos.message("tensorflow.SavedModel").FromString(
        (folder / "saved_model.pb").read_bytes()
    )
    (meta_graph,) = saved.meta_graphs
    name = next(node.name for node in meta_graph.graph_def.node if node.op == "VarHandleOp")
    meta_graph.signature_def[name].CopyFrom(meta_graph.signature_def["serving_default"])
    (folder / "saved_model.pb").write_bytes(saved.SerializeToString())
    assert list(tfpkg.convert(folder, out, signature=name).errors) == [name]


def test_an_example_that_is_no_data_and_a_faulty_listener_are_told_apart(out):
    with pytest.raises(InvalidTypeError, match="an example is an array"):
        tfpkg.convert(DIGITS, out, examples=[lambda: 1])
    with pytest.raises(TypeError, match=r"^(?!an example).*takes 1 positional argument"):
        tfpkg.convert(DIGITS, out, progress=lambda stage: None)


def test_a_frozen_application_is_told_to_ship_the_file(out, monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    with pytest.raises(tfpkg.errors.UnavailableError, match=r"ship the \.tflite file"):
        tfpkg.convert(DIGITS, out)


def test_the_command_quantises_and_reports_the_error_on_given_inputs(out, capsys):
    digit = support.ROOT / "examples" / "digit.npy"
    command = ["convert", str(DIGITS), str(digit), "-o", str(out), "--quantize", "dynamic"]
    assert main([*command, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [call[-12:] for call in report["checked_calls"]] == ["1, 8, 8, 1])", "2, 8, 8, 1])"]
    weights = DIGITS / "variables" / "variables.data-00000-of-00001"
    assert report["size"] < 0.6 * weights.stat().st_size
    (got,), (expected,) = (tfpkg.load(path)(np.load(digit)).values() for path in (out, DIGITS))
    assert report["error"] == pytest.approx(np.abs(got - expected).max(), rel=0.1)
    assert main([*command, "--tolerance", str(report["error"] / 2)]) == 1
    assert "differs from the original's" in capsys.readouterr().err


def test_float16_halves_the_weights_and_google_runs_the_file(out, frozen, capsys, oracle):
    def run(path):
        import numpy as np
        from ai_edge_litert.interpreter import Interpreter

        return Interpreter(path).get_signature_runner()(**{"x:0": np.ones((5, 64), "f")})["y:0"]

    weights = np.random.default_rng(0).normal(size=(64, 64)).astype("f")
    source = out.with_name("graph.pb")
    source.write_bytes(frozen(lambda ops, x: ops.mat_mul(x, weights, name="y"), (None, 64)))
    assert main(["convert", str(source), "-o", str(out), "--quantize", "float16"]) == 0
    assert "runs without libtensorflow" in capsys.readouterr().out
    assert out.stat().st_size < 0.6 * weights.nbytes
    np.testing.assert_allclose(oracle.call(run, str(out)), np.ones((5, 64)) @ weights, atol=0.02)


@pytest.mark.posix_only
def test_a_crash_in_the_child_is_an_exception(out, children):
    before = children(os.getpid())
    with ThreadPoolExecutor() as pool:
        converting = pool.submit(tfpkg.convert, DIGITS, out)
        while not (started := children(os.getpid()) - before):
            assert not converting.done()
        os.kill(started.pop(), signal.SIGABRT)
        with pytest.raises(ConversionError, match=r"process died \(Abort"):
            converting.result()
    assert not list(out.parent.iterdir())


def test_another_version_of_the_library_is_refused(monkeypatch):
    monkeypatch.setattr(converter, "CONVERTER_VERSION", "2.1.0")
    with pytest.raises(UnimplementedError, match=f"is version {CONVERTER_VERSION}"):
        converter.require_available()


def test_staging_checks_the_symbols_that_are_called():
    pins = tomllib.loads((support.ROOT / "pins.toml").read_text())["libraries"]["tensorflow"][
        "pins"
    ]
    current = {name: pin for name, pin in pins.items() if pin["version"] == CONVERTER_VERSION}
    assert pins.keys() - current.keys() == {"darwin-x86_64"}
    for name, pin in current.items():
        system = name.split("-")[0].replace("windows", "win32")
        assert set(converter.SYMBOLS[system]) <= set(pin["symbols"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"quantize": "int4"}, "'float16', 'dynamic', 'int8', 'auto'"),
        ({"quantize": "int8"}, "needs examples"),
        ({"quantize": "auto"}, "needs examples"),
        ({"tolerance": float("nan")}, "finite number"),
        ({"examples": []}, "examples is empty"),
        ({"output": DIGITS}, "it is a folder"),
        ({"output": DIGITS / "absent" / "m.tflite"}, "no such folder"),
        ({"output": DIGITS / "saved_model.pb"}, "the model to convert"),
        ({"source": support.lite_model("triple")}, "a Lite model already"),
    ],
)
def test_bad_arguments_are_refused_before_any_work(out, arguments, message, monkeypatch):
    monkeypatch.setattr(sys, "executable", str(out.with_name("no-python")))
    with pytest.raises(InvalidArgumentError, match=message):
        tfpkg.convert(**{"source": DIGITS, "output": out, **arguments})

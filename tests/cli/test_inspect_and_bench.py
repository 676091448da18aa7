from pathlib import Path

import numpy as np
import pytest

import tfpkg


@pytest.mark.parametrize(
    ("model", "kind", "tags", "op"),
    [
        ("digits.tflite", "lite", [], "CONV_2D"),
        ("digits_saved_model", "saved_model", ["serve"], "Conv2D"),
    ],
)
def test_inspect_describes_signatures_and_ops(cli, examples, model, kind, tags, op):
    facts = cli("inspect", examples / model, "--json").json
    assert (facts["format"], facts["tags"], facts["missing"]) == (kind, tags, {})
    assert facts["ops"][op] == 2
    assert facts["signatures"]["serving_default"]["inputs"]["image"] == {
        "tensor": "serving_default_image:0",
        "dtype": "float32",
        "shape": [None, 8, 8, 1],
        "quantization": None,
    }
    assert ["output", "probabilities", "float32[?,", "10]"] in cli("inspect", examples / model).rows


def test_inspect_finds_a_graphs_inputs_and_outputs(cli, echo):
    rows = cli("inspect", echo("string")).rows
    assert rows[3:5] == [["input", "x:0", "string[...]"], ["output", "y:0", "string[...]"]]


def test_inspect_shows_quantisation(cli, lite):
    with tfpkg.load(lite("quantized")) as model:
        (scale,), (zero,), _ = model.default_signature.inputs["image"].quantization
    assert f"scale {scale:.6g}, zero point {zero}" in cli("inspect", lite("quantized")).out
    signature = cli("inspect", lite("quantized"), "--json").json["signatures"]["serving_default"]
    scaling = signature["inputs"]["image"]["quantization"]
    assert scaling == {"scales": [scale], "zero_points": [zero], "axis": 0}


def test_inspect_narrows_to_one_signature(cli, lite):
    facts = cli("inspect", lite("signatures"), "--signature", "scale", "--json").json
    assert list(facts["signatures"]) == ["scale"]
    assert "['add', 'scale']" in cli("inspect", lite("signatures"), "--signature", "sub").error


def test_inspect_names_what_is_missing(cli, lite):
    Path("graph.pbtxt").write_text('node { name: "y" op: "Nonesuch" }')
    assert list(cli("inspect", "graph.pbtxt", "--json").json["missing"]) == ["Nonesuch"]
    missing = cli("inspect", lite("custom")).out.partition("Missing")[2]
    assert "Sinh" in missing
    assert "DivMod" in missing


@pytest.mark.parametrize("model", ["digits.tflite", "digits_saved_model"])
def test_bench_reports_consistent_figures(cli, examples, model):
    report = cli("bench", examples / model, "--seconds", 0.05, "--json").json
    latency = report["latency_seconds"]
    assert report["inputs"] == {"image": "float32[1, 8, 8, 1]"}
    assert (
        0 < latency["min"] <= latency["p50"] <= latency["p90"] <= latency["p99"] <= latency["max"]
    )
    assert latency["min"] * 0.999 <= 1 / report["calls_per_second"] <= latency["max"] * 1.001
    assert 10 << 20 < report["peak_memory_bytes"] < 20 << 30


def test_bench_takes_inputs_and_workers(cli, lite):
    np.save("rows.npy", np.ones((3, 4)))
    result = cli("bench", lite("dense"), "rows.npy", "--seconds", 0.05, "--workers", 2)
    assert result.rows[0] == ["input", "x", "float32[3,", "4]"]
    assert "calls/s with 2 workers" in result.out


@pytest.mark.parametrize("model", ["types", "strings", "gather", "quantized"])
def test_bench_makes_up_inputs_of_any_type(cli, lite, model):
    assert cli("bench", lite(model), "--seconds", 0.001, "--json").json["calls"] >= 1


def test_bench_says_when_made_up_inputs_may_be_the_cause(cli):
    with tfpkg.Graph() as graph:
        ops = tfpkg.Ops(graph)
        ops.matrix_inverse(ops.placeholder("float32"))
        Path("inverse.pb").write_bytes(graph.to_graph_def())
    assert "The inputs were made up" in cli("bench", "inverse.pb").error

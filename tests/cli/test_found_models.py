"""The commands on inputs that are more than arrays, and on a model's inner tensors."""

import json
from pathlib import Path

import numpy as np
import pytest

import support

FOUND = support.FIXTURES / "found"
PERSON = {"age": 30, "city": "Oslo", "visits": [1, 2], "marks": [0.5]}


@pytest.fixture
def structured(cli):
    def run(signature, *args, command="run"):
        return cli(command, FOUND / "structured", "--signature", signature, "--json", *args)

    return run


@pytest.mark.parametrize(
    "args",
    [
        ["rows=[[1, 2], [], [3]]", "gain=2"],
        ["gain=2", "[[1, 2], [], [3]]"],
        ['{"rows": [[1, 2], [], [3]], "gain": 2}'],
        ["rows=[1, 2, 3]", "rows_1=[0, 2, 2, 3]", "2"],
    ],
    ids=" ".join,
)
def test_a_ragged_input_is_lists_of_unequal_lists(structured, args):
    assert list(structured("ragged", *args).json.values()) == [[6, 0, 6]]


@pytest.mark.parametrize(
    "argument",
    [
        "[[[0, 1]], [2.5], [1, 4]]",
        'cells={"indices": [[0, 1]], "values": [2.5], "shape": [1, 4]}',
        "cells=cells.npz",
    ],
)
def test_a_sparse_input_is_its_three_parts(structured, argument):
    np.savez("cells.npz", indices=[[0, 1]], values=[2.5], shape=[1, 4])
    assert list(structured("sparse", argument).json.values()) == [[[0, 2.5, 0, 0]]]


@pytest.mark.parametrize("name", ["", "examples="])
@pytest.mark.parametrize("content", [PERSON, [PERSON], {"examples": [PERSON]}])
def test_features_become_examples(structured, name, content):
    Path("in.json").write_text(json.dumps(content))
    printed = structured("examples", f"{name}in.json").json
    assert printed == {"age": [30], "city": ["Oslo"], "visits": [3], "marks": [0.5]}


def test_a_mistake_is_named_by_whichever_knows_more(structured):
    assert "null at [0]" in structured("ragged", "rows=[[1]]", "gain=[null]").error
    assert "'age'" in structured("examples", '{"age": "old"}').error


@pytest.mark.parametrize("command", ["bench", "profile"])
def test_the_timing_commands_take_the_same_inputs(structured, command):
    args = "rows=[[1, 2], [3]]", "gain=2", "--seconds=0.01"
    assert structured("ragged", *args, command=command).json["calls"]


def test_a_functions_python_arguments_pass_through(cli):
    usual, training = (
        cli("run", FOUND / "functions", "[[1, 2, 3]]", *more, "--json").json
        for more in ([], ["training=true"])
    )
    assert usual != training


@pytest.mark.parametrize("model", ["digits.tflite", "digits_saved_model"])
def test_each_listed_tensor_can_be_fetched(cli, examples, model):
    listed = cli("inspect", examples / model, "--tensors", "--json").json
    tensors = {t["tensor"]: t for t in listed["signatures"]["serving_default"]["tensors"]}
    args = "run", examples / model, examples / "images" / "four.png", "--normalize=0,1", "--json"
    fetched = cli(*args, "--outputs", ",".join(tensors)).json
    assert fetched.keys() - {"file"} == tensors.keys()
    (flat,) = (name for name, tensor in tensors.items() if tensor["op"].lower() == "reshape")
    assert (tensors[flat]["shape"], np.shape(fetched[flat])) == ([None, 256], (1, 256))
    assert flat in cli("inspect", examples / model, "--tensors").out
    assert "tensors" not in cli("inspect", examples / model, "--json").out


def test_inspect_marks_parts_and_optional_inputs(cli):
    shown = cli("inspect", FOUND / "structured", "--signature=sparse").out
    assert shown.count("part of cells, which may be given whole") == 3
    signature = cli("inspect", FOUND / "structured", "--json").json["signatures"]["sparse"]
    assert [each["part_of"] for each in signature["inputs"].values()] == ["cells"] * 3
    assert ["input", "training:0", "bool[]", "optional"] in cli(
        "inspect", FOUND / "batch_norm.pb"
    ).rows


def test_a_checkpoint_is_inspected(cli):
    assert cli("inspect", FOUND / "checkpoint").rows[0][-1] == "checkpoint"

"""The saved functions of a SavedModel."""

import pickle

import numpy as np
import pytest

import tfpkg
from found import FOLDER, ROWS, WORDS, assert_answer, only
from tfpkg import errors
from tfpkg._util import walks


@pytest.fixture(scope="module")
def model():
    with tfpkg.load(FOLDER / "functions") as model:
        yield model


@pytest.fixture(scope="module")
def saved():
    with tfpkg.SavedModel(FOLDER / "functions") as saved:
        yield saved


def test_the_public_functions_are_offered_by_path(model):
    assert set(model.signatures) == {
        *("__call__", "encoder", "bare", "combine", "halve", "in_python"),
        *("look_up", "read_file", "row_sums", "tick", "clear"),
    }
    assert repr(model.default_signature) == (
        "<Signature __call__(x: float32[?, 3]) -> output_0: float32[?, 2]>"
    )
    assert_answer(model.signatures["encoder"](ROWS), "functions.encoder")


def test_a_python_argument_picks_the_trace_and_has_its_default(model):
    for outputs in model(ROWS), model(x=ROWS), model({"x": ROWS}), model(ROWS, False):
        assert_answer(outputs, "functions.call")
    for outputs in model(ROWS, True), model({"x": ROWS, "training": True}):
        assert_answer(outputs, "functions.training")
    assert_answer(model.predict(ROWS, training=True, batch_size=2), "functions.training")
    assert_answer(next(model.map([{"x": ROWS, "training": True}])), "functions.training")


def test_type_and_shape_pick_the_trace(model):
    halve = model.signatures["halve"]
    assert only(halve(np.array([5], np.int32))).tolist() == [2]
    assert only(halve(np.array([5], np.float32))).tolist() == [2.5]
    assert only(halve([5.0])).tolist() == [2.5]
    assert only(halve(np.ones((2, 2)))).tolist() == [[100.5] * 2] * 2


@pytest.mark.parametrize(
    ("args", "kwargs", "reason"),
    [
        ((ROWS, "maybe"), {}, "'training' must be True"),
        ((ROWS[:, :2],), {}, r"takes float32\[\?, 3\] but got float32\[3, 2\]"),
        ((ROWS,), {"mask": 1}, "no argument 'mask'"),
        ((ROWS,), {"x": ROWS}, "'x' was given twice"),
        ((), {}, "no value for 'x'"),
    ],
)
def test_arguments_that_fit_no_trace_are_refused_with_the_choices(model, args, kwargs, reason):
    with pytest.raises(errors.InvalidArgumentError, match=reason) as caught:
        model(*args, **kwargs)
    assert "(x=float32[?, 3], training=False)" in str(caught.value)


def test_nests_are_taken_whole_or_by_dotted_names(model):
    combine, parts = model.signatures["combine"], {"a": [ROWS, -ROWS], "b": ROWS * 10}
    assert list(combine.inputs) == ["parts.a.0", "parts.a.1", "parts.b", "gain"]
    assert combine.inputs["gain"].optional
    flat = {"parts.a.0": ROWS, "parts.a.1": -ROWS, "parts.b": ROWS * 10}
    for outputs in combine(parts), combine(flat), combine.predict(parts, batch_size=2):
        assert outputs["sum"].tolist() == (ROWS * 22).tolist()
        assert outputs["rest.0"].tolist() == (-ROWS).tolist()
    assert combine(parts, 1)["sum"].tolist() == (ROWS * 11).tolist()


def test_a_concrete_function_remembers_its_python_arguments(model):
    bare = model.signatures["bare"]
    assert only(bare(ROWS)).tolist() == only(bare(ROWS, 2.0)).tolist() == (ROWS**2).tolist()
    with pytest.raises(errors.InvalidArgumentError, match=r"'power' must be 2\.0"):
        bare(ROWS, 3.0)


def test_functions_see_tables_assets_and_ragged_rows(model):
    found = model.signatures["look_up"]([*WORDS, "saved"])
    assert [ids.tolist() for ids in found.values()] == [[2, 3, 0, 3], [-1, -1, -1, 7]]
    assert only(model.signatures["read_file"]()) == b"red\ngreen\nblue"
    assert only(model.signatures["row_sums"]([[1, 2], [], [4]])).tolist() == [3, 0, 4]


def test_functions_share_state_until_a_reset(model):
    tick = model.signatures["tick"]
    assert model.stateful
    assert [only(tick()), only(tick())] == [1, 2]
    assert model.signatures["clear"]() == {}
    assert only(tick()) == 1
    model.reset()
    assert only(tick()) == 1
    model.reset()


def test_a_function_with_a_python_op_fails_alone_or_at_load_if_chosen(model):
    with pytest.raises(errors.UnsupportedOpError, match=r"PyFunc.*Python function"):
        model.signatures["in_python"](ROWS)
    with pytest.raises(errors.UnsupportedOpError, match="PyFunc"):
        tfpkg.load(FOLDER / "functions", signature="in_python")


def test_beside_signatures_a_function_is_offered_when_it_is_named():
    assert list(tfpkg.load(FOLDER / "no_saver").signatures) == ["serving_default"]
    model = pickle.loads(pickle.dumps(tfpkg.load(FOLDER / "no_saver", signature="rest")))
    assert only(model()) == 5.5
    assert only(model.signatures["serving_default"]()) == 3


def test_a_model_that_was_loaded_and_saved_again_keeps_its_tables():
    model = tfpkg.load(FOLDER / "saved_again")
    assert only(model.signatures["rest"]()) == only(model.signatures["box.rest"]()) == 5.5


def call(saved, path, *args):
    match = saved._objects.function_at(path).match(args, {})
    results = dict(zip(match.trace.result_slots, saved._call(match), strict=True))
    return walks.map_leaves(results.get, match.trace.results)


def test_a_saved_model_adds_calls_to_its_graph_as_they_are_made(saved):
    results = call(saved, "combine", {"a": [ROWS, ROWS], "b": ROWS})
    assert results["sum"].tolist() == (ROWS * 4).tolist()
    assert results["rest"][1] is None
    with pytest.raises(errors.UnsupportedOpError, match="PyFunc"):
        call(saved, "in_python", ROWS)
    assert call(saved, "row_sums", [[1, 2], [4]]).tolist() == [3, 4]


def test_a_saved_model_reads_and_writes_its_objects(saved):
    objects = saved._objects.children(0)
    assert saved._read(objects["offset"]) == 0.25
    assert saved._read(objects["file"]).item().endswith(b"colours.txt")
    saved._assign(objects["count"], np.int32(41))
    assert call(saved, "tick") == 42

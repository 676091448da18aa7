"""SavedModels and frozen graphs that the library's own loader leaves unusable."""

import shutil

import numpy as np
import pytest

import support
import tfpkg
from found import FOLDER, IMAGES, ROWS, TOKENS, WORDS, assert_answer, only, read
from tfpkg import errors


def edited(tmp_path, name, change):
    """A copy of a SavedModel, after `change` has been given each of its graphs."""
    folder = shutil.copytree(FOLDER / name, tmp_path / name)
    model = read("SavedModel", folder / "saved_model.pb")
    for meta_graph in model.meta_graphs:
        change(meta_graph)
    (folder / "saved_model.pb").write_bytes(model.SerializeToString())
    return folder


def test_keras_variables_are_restored_for_the_low_level_class_too():
    with tfpkg.SavedModel(FOLDER / "keras3") as model:
        signature = model.signatures["serving_default"]
        feeds = {signature.inputs["image"].name: IMAGES, signature.inputs["tokens"].name: TOKENS}
        scores = model.session.run({"": signature.outputs["output_0"].name}, feeds)
    assert_answer(scores, "keras3.scores")


def test_a_hub_module_has_tags_and_signatures_of_its_own():
    model = tfpkg.load(FOLDER / "hub_module")
    assert model.default_signature.name == "default"
    assert only(model.signatures["ids"](WORDS)).tolist() == [2, 3, 0]
    training = tfpkg.load(FOLDER / "hub_module", tags="train")
    assert only(training(WORDS)).tolist() == (-only(model(WORDS))).tolist()


def test_variables_are_found_with_no_collection_to_list_them(tmp_path):
    folder = shutil.copytree(support.FIXTURES / "tf" / "tagged", tmp_path / "model")
    model = read("SavedModel", folder / "saved_model.pb")
    model.meta_graphs[0].ClearField("saver_def")
    model.meta_graphs[0].ClearField("collection_def")
    (folder / "saved_model.pb").write_bytes(model.SerializeToString())
    assert tfpkg.load(folder)(4)["y"] == 8


def test_a_checkpoint_of_another_model_is_refused(tmp_path):
    folder = shutil.copytree(FOLDER / "hub_module", tmp_path / "model")
    shutil.copytree(FOLDER / "keras3" / "variables", folder / "variables", dirs_exist_ok=True)
    with pytest.raises(errors.ModelError, match="from different models"):
        tfpkg.load(folder)


@pytest.mark.parametrize("collection", ["saved_model_main_op", "legacy_init_op"])
def test_what_a_main_op_leaves_out_is_still_initialised(tmp_path, collection):
    def add_main_op(meta_graph):
        (table,) = meta_graph.collection_def["table_initializer"].node_list.value
        meta_graph.collection_def[collection].node_list.value[:] = [table]

    model = tfpkg.load(edited(tmp_path, "simple_save", add_main_op))
    assert only(model(WORDS)).tolist() == [112, 113, 110]


def test_a_lost_asset_stops_the_load_only_if_every_signature_needs_it(tmp_path):
    for name in "simple_save", "hub_module":
        shutil.copytree(FOLDER / name, tmp_path / name, ignore=shutil.ignore_patterns("*.txt"))
    with pytest.raises(errors.ModelError, match=r"assets included.*colours\.txt"):
        tfpkg.load(tmp_path / "hub_module")
    with pytest.warns(UserWarning, match=r"cannot run its initialiser.*colours\.txt"):
        model = tfpkg.load(tmp_path / "simple_save")
    assert only(model.signatures["ragged"]([[1, 2]])) == 3
    with pytest.raises(errors.FailedPreconditionError, match="Table not initialized"):
        model(WORDS)


def test_a_new_session_is_restored_and_initialised_as_the_first_was():
    model = tfpkg.load(FOLDER / "hub_module")
    model._backend._spoiled = True
    first = model._backend.session
    model.reset()
    assert first.closed
    assert_answer(model(WORDS), "hub_module.embedded")


def test_a_saved_model_with_no_signatures_or_functions_offers_its_graph(tmp_path):
    folder = edited(tmp_path, "simple_save", lambda graph: graph.ClearField("signature_def"))
    assert only(tfpkg.load(folder, outputs=["ids"])(WORDS)).tolist() == [2, 3, 0]


def test_an_input_with_a_default_may_be_left_out():
    model = tfpkg.load(FOLDER / "simple_save")
    inputs = model.default_signature.inputs
    assert {name: spec.optional for name, spec in inputs.items()} == {"shift": True, "words": False}
    assert only(model(words=WORDS, shift=0)).tolist() == [102, 103, 100]
    assert only(model.predict(WORDS, batch_size=2)).tolist() == [112, 113, 110]
    assert only(model.predict(WORDS, shift=1, batch_size=2)).tolist() == [103, 104, 101]
    with pytest.raises(errors.InvalidArgumentError, match=r"no value for 'words'.*, optional\)"):
        model(shift=1)


def test_a_default_in_the_signature_comes_before_one_in_the_graph(tmp_path):
    def add_defaults(meta_graph):
        defaults = meta_graph.signature_def["serving_default"].defaults
        defaults["shift"].CopyFrom(type(defaults["shift"])(dtype=9, int64_val=[1000]))

    model = tfpkg.load(edited(tmp_path, "simple_save", add_defaults))
    assert only(model(WORDS)).tolist() == [1102, 1103, 1100]
    assert only(model.predict(WORDS, batch_size=2)).tolist() == [1102, 1103, 1100]
    assert only(model(WORDS, shift=0)).tolist() == [102, 103, 100]


def test_leftover_updates_compute_on_values_and_change_nothing():
    model = tfpkg.load(FOLDER / "batch_norm.pb")
    assert list(model.default_signature.inputs) == ["x:0", "keep:0", "training:0"]
    assert_answer(model(x=ROWS, keep=0.5, training=True), "batch_norm.training")
    assert_answer(model.predict(x=ROWS, keep=0.5, batch_size=2), "batch_norm.inference")


def test_a_placeholder_that_nothing_reads_may_still_be_given():
    model = tfpkg.load(FOLDER / "batch_norm.pb")
    assert_answer(model.predict(x=ROWS, keep=0.5, labels=[1]), "batch_norm.inference")


def test_the_graph_class_clears_the_leftovers_too():
    session = tfpkg.Session(tfpkg.Graph.load(FOLDER / "batch_norm.pb", prefix="net"))
    outputs = session.run({"": "net/y:0"}, {"net/x:0": ROWS, "net/keep:0": 0.5})
    assert_answer(outputs, "batch_norm.inference")


def test_state_that_freezing_lost_is_refused():
    with pytest.raises(errors.ModelError, match="updates 'count' in every run"):
        tfpkg.load(FOLDER / "frozen_counter.pb")


def node(name, op, *inputs, **attrs):
    """A node as text. An attribute is a type's name, or its whole value."""
    values = {k: v if " " in v else f"type: DT_{v}" for k, v in attrs.items()}
    fields = [f'input: "{edge}"' for edge in inputs]
    fields += [f'attr {{ key: "{key}" value {{ {value} }} }}' for key, value in values.items()]
    return f'node {{ name: "{name}" op: "{op}" {" ".join(fields)} }}\n'.encode()


def constant(name, *values):
    shape = f"tensor_shape {{ dim {{ size: {len(values)} }} }}"
    value = f"tensor {{ dtype: DT_FLOAT {shape} float_val: {list(values)} }}"
    return node(name, "Const", dtype="FLOAT", value=value)


X = node("x", "Placeholder", dtype="FLOAT", shape="shape { unknown_rank: true }")


def test_an_update_that_no_result_depends_on_is_dropped():
    graph = X + constant("mean", 1) + node("gap", "Sub", "mean", "x", T="FLOAT")
    graph += node("update", "AssignSub", "mean", "gap", T="FLOAT")
    graph += node("y", "Neg", "x", "^update", T="FLOAT")
    assert only(tfpkg.load(graph, outputs="y")([2])) == -2


def test_a_frozen_variable_may_still_be_carried_as_a_resource():
    graph = X + constant("w", 2, 3) + node("go", "Placeholder", dtype="BOOL")
    graph += node("switch", "Switch", "w", "go", T="RESOURCE")
    graph += node("read", "Identity", "switch:1", T="FLOAT")
    graph += node("y", "Mul", "x", "read", T="FLOAT")
    assert only(tfpkg.load(graph, outputs="y")(x=[1, 2], go=True)).tolist() == [2, 6]


def test_a_frozen_variable_still_has_a_shape_and_can_be_gathered_from():
    graph = constant("w", 2, 3) + node("at", "Placeholder", dtype="INT32")
    graph += node("y", "ResourceGatherNd", "w", "at", dtype="FLOAT", Tindices="INT32")
    graph += node("size", "VariableShape", "w")
    outputs = tfpkg.load(graph, outputs=["y", "size"])([[1]])
    assert (outputs["y"].tolist(), outputs["size"].tolist()) == ([3], [2])


def test_an_op_that_was_retired_before_the_graphs_version_still_runs():
    graph = X + node("y", "BatchMatrixInverse", "x", T="FLOAT") + b"versions { producer: 27 }"
    assert only(tfpkg.load(graph)([[2, 0], [0, 4]])).tolist() == [[0.5, 0], [0, 0.25]]


def test_a_frozen_table_is_filled_even_without_init_all_tables():
    graph_def = read("GraphDef", FOLDER / "frozen_table.pb")
    assert graph_def.node.pop().name == "init_all_tables"
    assert only(tfpkg.load(graph_def.SerializeToString())(WORDS)).tolist() == [2, -1, 0]


def test_a_graph_can_be_cut_on_either_side_of_an_op_that_cannot_run():
    path = FOLDER / "python_op.pb"
    assert only(tfpkg.load(path, outputs=["doubled"])([4])).tolist() == [8]
    after = tfpkg.load(path, inputs=["python:0"], outputs=["result"])
    assert only(after([4])).tolist() == only(after(python=[4])).tolist() == [5]


def test_an_unknown_op_and_a_lost_neighbour_matter_only_if_they_are_needed():
    text = b"""
        node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
        node { name: "y" op: "Neg" input: "x" device: "/job:worker/task:3/device:GPU:1"
               attr { key: "T" value { type: DT_FLOAT } }
               attr { key: "_class" value { list { s: "loc:@gone" } } } }
        node { name: "z" op: "HorovodAllreduce" input: "y" }
    """
    assert only(tfpkg.load(text, outputs="y")(2)) == -2


def test_a_function_that_calls_itself_for_ever_is_refused():
    text = b"""
        node { name: "y" op: "spin" }
        library { function { signature { name: "spin" output_arg { name: "y" type: DT_FLOAT } }
                             node_def { name: "again" op: "spin" }
                             ret { key: "y" value: "again:y:0" } } }
    """
    with pytest.raises(errors.ModelError, match="'spin' calls itself"):
        tfpkg.load(text)


@pytest.mark.parametrize("load", [tfpkg.load, tfpkg.SavedModel])
def test_objects_that_refer_to_nothing_are_reported_as_damage(tmp_path, load):
    def lose_objects(meta_graph):
        del meta_graph.object_graph_def.nodes[1:]

    with pytest.raises(errors.ModelError, match="is damaged: its parts do not fit"):
        load(edited(tmp_path, "no_saver", lose_objects))


def test_nothing_on_disk_changes(tmp_path):
    folder = shutil.copytree(FOLDER / "hub_module", tmp_path / "model")

    def contents():
        return {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}

    before = contents()
    tfpkg.load(folder)(np.array(WORDS))
    assert contents() == before

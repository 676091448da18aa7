import shutil
import tempfile
import zipfile

import numpy as np
import pytest

import support
import tfpkg
from tfpkg import errors
from tfpkg._native import protos
from tfpkg._opening.finding import find
from tfpkg.tf._serving import describing

WORDS, TAGGED = (support.FIXTURES / "tf" / name for name in ("words", "tagged"))
DATA = "variables/variables.data-00000-of-00001"


@pytest.fixture(scope="module")
def words():
    with tfpkg.load(WORDS) as model:
        yield model.signatures


@pytest.fixture(scope="module")
def tagged():
    with tfpkg.load(TAGGED) as model:
        yield model.signatures


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(WORDS, tmp_path / "modèle")


def test_signatures_name_the_tensors_for_the_session():
    with tfpkg.SavedModel(WORDS / "saved_model.pb", inter_op_threads=-1) as model:
        assert model.tags == {"serve"}
        assert list(model.signatures) == ["add", "look_up", "read_asset", "softsign", "split"]
        signature = model.signatures["look_up"]
        words, ids = signature.inputs["words"], signature.outputs["ids"]
        assert (words.dtype, words.shape, ids.dtype) == (object, (None,), np.int64)
        assert model.session.run(ids.name, {words.name: ["two"]}) == 2
    assert model.session.closed
    assert model.graph.closed


def test_without_serving_default_the_choices_are_listed():
    with pytest.raises(errors.NotFoundError, match="look_up"):
        tfpkg.load(WORDS)(1)


def test_tables_are_filled_from_assets(words):
    assert words["look_up"](["one", "nine", "zero"])["ids"].tolist() == [1, -1, 0]


def test_a_signature_may_have_no_inputs(words):
    assert words["read_asset"]()["text"] == b"zero\none\ntwo\n"


def test_state_is_kept_between_calls_and_apart_between_models(words):
    assert [words["add"](amount)["total"] for amount in (1, 2)] == [11, 13]
    assert tfpkg.load(WORDS).signatures["add"](0)["total"] == 10


def test_a_reset_restores_a_variable_that_signatures_reach_through_several_nodes(tmp_path):
    saved = protos.message("tensorflow.SavedModel")()
    meta_graph = saved.meta_graphs.add(meta_info_def={"tags": ["serve"]})
    with tfpkg.Graph() as graph:
        ops = tfpkg.Ops(graph)
        for key in "abcd":
            count = ops.var_handle_op(dtype=np.int32, shape=(), shared_name="count")
            with ops.control_dependencies([ops.assign_add_variable_op(count, np.int32(1))]):
                read = ops.read_variable_op(count, dtype=np.int32)
            meta_graph.signature_def[key].outputs["count"].name = read.name
        start = ops.assign_variable_op(count, np.int32(0))
        meta_graph.collection_def["legacy_init_op"].node_list.value.append(start.name)
        meta_graph.graph_def.ParseFromString(graph.to_graph_def())
    (tmp_path / "saved_model.pb").write_bytes(saved.SerializeToString())
    for keys in "abcd", "dcba", "cadb":
        with tfpkg.load(tmp_path) as model:
            for _ in range(3):
                assert [model.signatures[key]()["count"] for key in keys] == [1, 2, 3, 4]
                model.reset()


def test_composite_tensors_come_in_their_parts(words, tagged):
    ragged = words["split"](["a b", "c"])
    assert ragged["words.0"].tolist() == [b"a", b"b", b"c"]
    assert ragged["words.1"].tolist() == [0, 2, 3]
    sparse = {"s.indices": [[0, 1]], "s.values": [5], "s.dense_shape": [1, 2]}
    assert tagged["densify"](sparse)["dense"].tolist() == [[0, 5]]


def test_a_gpu_pinned_op_runs_and_untrue_declarations_are_only_hints(tagged):
    x = tagged["serving_default"].inputs["x"]
    assert (x.dtype, x.shape) == (np.float32, ())
    assert tagged["serving_default"]([[0.5], [2]])["y"].tolist() == [[1], [4]]


def test_an_input_may_be_an_output(tagged):
    assert tagged["echo"]([1, 2])["same"].tolist() == [1, 2]


def test_a_broken_signature_fails_alone(tagged):
    with pytest.raises(errors.NotFoundError, match="no operation 'missing'"):
        tagged["broken"]()


def test_a_reference_variable_is_fetched_by_value():
    grow = tfpkg.load(TAGGED).signatures["grow"]
    assert [grow()["scale"], grow()["scale"]] == [3, 4]


def test_tags_pick_the_graph():
    assert tfpkg.load(TAGGED, tags=["gpu", "train"])(1)["y"] == -2
    assert tfpkg.load(TAGGED, tags="serve")(1)["y"] == 2
    with pytest.raises(errors.ModelError, match=r"tags=\['gpu', 'train'\] or tags=\['serve'\]"):
        tfpkg.load(TAGGED, tags="train")


def test_without_soft_placement_the_error_says_to_turn_it_on():
    config = protos.message("tensorflow.ConfigProto")(device_count={"GPU": 0})
    with pytest.raises(errors.ModelError, match="pass soft_placement=True"):
        tfpkg.SavedModel(TAGGED, config=config)


def test_the_text_form_loads(copy):
    model = protos.message("tensorflow.SavedModel").FromString(
        (TAGGED / "saved_model.pb").read_bytes()
    )
    folder = shutil.copytree(TAGGED, copy / "text", ignore=shutil.ignore_patterns("*.pb"))
    (folder / "saved_model.pbtxt").write_text(str(model), "utf-8")
    assert tfpkg.load(folder)(1)["y"] == 2


def test_a_folder_may_be_named_like_a_glob_pattern(tmp_path):
    folder = shutil.copytree(WORDS, tmp_path / "model [v2]")
    with tfpkg.load(folder) as model:
        assert model.signatures["add"](1)["total"] == 11
    assert (folder / DATA).is_file()


def test_a_zipped_model_is_copied_out_until_it_is_closed(tmp_path, monkeypatch):
    archive = shutil.make_archive(tmp_path / "app", "zip", WORDS.parent, WORDS.name)
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    with tfpkg.SavedModel(zipfile.Path(archive, "words/")) as model:
        text = model.signatures["read_asset"].outputs["text"]
        assert model.session.run(text.name) == b"zero\none\ntwo\n"
        assert any(scratch.iterdir())
    assert not any(scratch.iterdir())


@pytest.mark.parametrize(
    ("file", "keep", "cause"),
    [
        ("variables/variables.index", None, "lacks its variables.*copy the whole"),
        ("variables/variables.index", 0.5, "variables folder.*download them again"),
        (DATA, None, "variables folder.*download them again"),
        (DATA, 0.001, "variables folder.*download them again"),
        ("assets/words.txt", None, r"assets included.*words\.txt"),
        ("saved_model.pb", 0.5, r"saved_model\.pb is not a whole.*cut short.*again"),
        ("saved_model.pb", 0, r"saved_model\.pb is empty.*again"),
        ("saved_model.pb", None, r"saved_model\.pb"),
    ],
)
@pytest.mark.parametrize("load", [tfpkg.load, tfpkg.SavedModel])
def test_a_damaged_model_is_named_with_the_cause_and_the_next_step(copy, load, file, keep, cause):
    data = (copy / file).read_bytes()
    (copy / file).unlink()
    if keep is not None:
        (copy / file).write_bytes(data[: int(len(data) * keep)])
    with pytest.raises(errors.ModelError, match=cause) as caught:
        load(copy)
    assert copy.name in str(caught.value)


def test_the_size_limit_applies():
    with pytest.raises(errors.ModelError, match="over the limit of 100;"):
        tfpkg.SavedModel(WORDS, max_bytes=100)


def test_an_unregistered_op_in_a_function_is_named_with_what_to_do(copy):
    file = copy / "saved_model.pb"
    file.write_bytes(file.read_bytes().replace(b"\x12\x08Softsign", b"\x12\x08Mystical"))
    with pytest.raises(errors.UnsupportedOpError, match=r"'Mystical'.*load_op_library"):
        tfpkg.load(copy).signatures["softsign"]([1])
    description = describing.describe(find(copy))
    assert (list(description.missing), description.ops["Mystical"]) == (["Mystical"], 1)
    described = {name: (each.inputs, each.outputs) for name, each in description.offers.items()}
    whole = tfpkg.load(WORDS).signatures
    assert described == {name: (each.inputs, each.outputs) for name, each in whole.items()}

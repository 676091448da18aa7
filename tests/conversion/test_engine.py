"""`load(engine=...)`, and its cache."""

import contextlib
import copy
import os
import pickle
import shutil
import sys
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import psutil
import pytest

import support
import tfpkg
from tfpkg._native import libraries
from tfpkg.errors import ConversionError, InvalidArgumentError, UnavailableError

MODELS = support.FIXTURES / "conversion"


def entries(cache):
    return sorted(path for path in cache.iterdir() if path.name != ".lock")


@pytest.fixture
def forbid_converting(monkeypatch, tmp_path):
    """After a call to this, only the cache can give a converted model."""
    return lambda: monkeypatch.setattr(sys, "executable", str(tmp_path / "no-python"))


@pytest.fixture
def tripling(frozen):
    return frozen(lambda ops, x: ops.mul(x, 3.0, name="y"))


def test_a_warm_start_needs_neither_libtensorflow_nor_protobuf(tmp_path, forbid_converting):
    x = np.ones((4, 5, 3), "f")
    original = tfpkg.load(MODELS / "recurrent")
    model = tfpkg.load(MODELS / "recurrent", engine="lite")
    assert (model.format, model.engine, original.engine) == ("saved_model", "lite", "tensorflow")
    for name, signature in original.signatures.items():
        assert model.signatures[name].inputs == signature.inputs
        assert model.signatures[name].outputs == signature.outputs
    (tmp_path / "model.pickle").write_bytes(pickle.dumps(model))
    code = """
        import pickle, sys, numpy as np
        model = pickle.load(open(sys.argv[1], "rb"))
        print(model.engine, *model(np.ones((4, 5, 3), "f"))["output_0"][3])
        assert not {"google.protobuf", "tfpkg.tf", "tfpkg._jobs.job"} & sys.modules.keys()
    """
    no_library = {"TFPKG_TENSORFLOW_LIBRARY": tmp_path / "absent"}
    engine, *row = support.run_python(
        code, tmp_path / "model.pickle", env=no_library
    ).stdout.split()
    assert engine == "lite"
    np.testing.assert_allclose(np.array(row, "f"), original(x)["output_0"][3], atol=1e-6)

    forbid_converting()  # The path plays no part in the key.
    moved = shutil.copytree(MODELS / "recurrent", tmp_path / "moved")
    assert tfpkg.load(moved, engine="lite", threads=2).engine == "lite"
    with pytest.raises(UnavailableError):
        tfpkg.load(moved, engine="lite", signature="serve")


def test_state_is_carried_and_reset(tmp_path):
    archive = shutil.make_archive(tmp_path / "total", "zip", MODELS, "total")
    model = tfpkg.load(zipfile.Path(archive, "total/"), engine="lite")
    assert model.stateful
    assert [model(x)["y"] for x in ([1.0], [2.0, 3.0])] == [11, 16]
    assert [model.signatures[name]([1.0])["y"] for name in ("doubled", "tripled")] == [32, 48]
    assert copy.copy(model)([1.0])["y"] == 11
    model.reset()
    assert model([1.0])["y"] == 11
    fresh = tfpkg.load(MODELS / "total", engine="lite", state="reset")
    assert [fresh([1.0])["y"] for _ in range(2)] == [11, 11]


def test_a_changed_asset_is_converted_again(tmp_path):
    folder = shutil.copytree(MODELS / "vocabulary", tmp_path / "model")
    options = {"engine": "lite", "signature": "serving_default"}
    model = tfpkg.load(folder, **options)
    assert (list(model.signatures), model(["red"])["listed"]) == (["serving_default"], 0)
    words = folder / "assets" / "words.txt"
    before = words.stat()
    words.write_bytes(b"blue\ngreen\nred\n")
    os.utime(words, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert tfpkg.load(folder, **options)(["red"])["listed"] == 2


def word_ids(fill):
    """A GraphDef that looks words up in a table, which `fill(ops, table)` fills from a file."""
    ops = tfpkg.Ops(tfpkg.Graph())
    table = ops.hash_table_v2("string", np.int64, shared_name="words")
    fill(ops, table)
    ops.lookup_table_find_v2(table, ops.placeholder("string", shape=[None]), np.int64(-1), name="y")
    return ops.graph.to_graph_def()


def from_lines(ops, table):
    ops.initialize_table_from_text_file_v2(table, ops.string_join(["words", ".txt"]), -2, -1)


def from_content(path):
    def fill(ops, table):
        words = ops.string_split_v2(ops.reshape(ops.read_file(path(ops)), [1]), "\n")[1]
        ops.lookup_table_import_v2(table, words, np.arange(2))

    return fill


@pytest.mark.parametrize("fill", [from_lines, from_content(lambda ops: "words.txt")])
def test_a_file_outside_the_model_is_part_of_the_key(
    fill, tmp_path, monkeypatch, forbid_converting
):
    graph = word_ids(fill)
    for folder, words, expected in [("a", "ash\nelm", 0), ("b", "elm\nash", 1)]:
        (tmp_path / folder).mkdir()
        monkeypatch.chdir(tmp_path / folder)
        (tmp_path / folder / "words.txt").write_bytes(words.encode())
        assert tfpkg.load(graph, engine="lite")(["ash"])["y:0"] == expected
    forbid_converting()
    assert tfpkg.load(graph, engine="lite")(["ash"])["y:0"] == 1


def test_a_conversion_that_read_files_by_a_pattern_is_not_kept(tmp_path, cache):
    (tmp_path / "words.txt").write_text("ash\nelm")
    first = from_content(lambda ops: ops.reshape(ops.matching_files(f"{tmp_path}/*.txt"), []))
    with pytest.warns(UserWarning, match="cannot be kept.*MatchingFiles"):
        assert tfpkg.load(word_ids(first), engine="lite")(["elm"])["y:0"] == 1
    assert not entries(cache)


def test_a_graph_keeps_the_order_of_its_outputs(frozen):
    graph = frozen(lambda ops, x: ops.neg(ops.square(x, name="z"), name="a"))
    model = tfpkg.load(graph, outputs=["z", "a"], engine="lite")
    for _ in range(2):  # The second call takes the path in C.
        outputs = model(x=np.array([[2, 3]], "f"))
        assert [(k, v.tolist()) for k, v in outputs.items()] == [("z", [[4, 9]]), ("a", [[-4, -9]])]


def test_racing_loads_convert_once_and_a_damaged_entry_heals(
    cache, tripling, forbid_converting, children, monkeypatch
):
    before, started = children(os.getpid()), set()
    with ThreadPoolExecutor() as pool:
        loads = [pool.submit(tfpkg.load, tripling, engine="lite") for _ in range(3)]
        while not all(load.done() for load in loads):
            started |= children(os.getpid()) - before
            time.sleep(0.05)
    assert [load.result()([[1, 2]])["y:0"].tolist() for load in loads] == [[[3, 6]]] * 3
    assert len(started) == 1

    (entry,) = entries(cache)
    whole = entry.read_bytes()
    entry.write_bytes(whole.replace(np.float32(3).tobytes(), np.float32(4).tobytes()))
    assert entry.read_bytes() != whole
    assert tfpkg.load(tripling, engine="lite")([[1, 2]])["y:0"].tolist() == [[3, 6]]
    forbid_converting()
    assert tfpkg.load(tripling, engine="lite").engine == "lite"
    monkeypatch.setattr(libraries, "load", lambda _: SimpleNamespace(version="another"))
    with pytest.raises(UnavailableError):
        tfpkg.load(tripling, engine="lite")


@pytest.mark.posix_only
def test_a_killed_load_leaves_no_child_and_the_next_tidies_up(cache, tripling, tmp_path, children):
    (tmp_path / "graph.pb").write_bytes(tripling)
    code = "import sys, tfpkg; tfpkg.load(sys.argv[1], engine='lite')"
    loading = psutil.Popen([sys.executable, "-c", code, tmp_path / "graph.pb"])
    while not (started := children(loading.pid)):
        assert loading.poll() is None
        time.sleep(0.01)
    loading.kill()
    loading.wait()
    deadline = time.monotonic() + 60
    with contextlib.suppress(psutil.NoSuchProcess):
        while psutil.Process(*started).status() != psutil.STATUS_ZOMBIE:
            assert time.monotonic() < deadline
            time.sleep(0.01)
    assert [path.is_dir() for path in entries(cache)] == [True]

    tfpkg.load(tmp_path / "graph.pb", engine="lite")
    assert [path.is_file() for path in entries(cache)] == [True]


@pytest.mark.posix_only
def test_a_folder_that_others_can_write_to_is_not_used(cache, tripling):
    cache.mkdir(parents=True)
    cache.chmod(0o777)
    with pytest.warns(UserWarning, match="cannot be kept.*others can write"):
        assert tfpkg.load(tripling, engine="lite").engine == "lite"
    assert not entries(cache)


def test_auto_takes_lite_once_for_any_threads(tripling, forbid_converting):
    assert tfpkg.load(tripling, engine="auto", threads=1).engine == "lite"
    forbid_converting()
    assert tfpkg.load(tripling, engine="auto", threads=2).engine == "lite"


@pytest.mark.parametrize(
    ("build", "reason"),
    [
        (lambda ops, x: ops.matrix_determinant(x), "FlexMatrixDeterminant would need"),
        (
            lambda ops, x: ops.conv3d_backprop_input_v2(
                [1, 3, 4, 3, 1], np.ones((2, 2, 2, 1, 2), "f"), x, [1, 1, 2, 1, 1], "VALID"
            ),
            "CONV_3D_TRANSPOSE is slow",
        ),
    ],
)
def test_auto_leaves_an_op_that_does_not_suit_lite(frozen, monkeypatch, capsys, build, reason):
    monkeypatch.setenv("TFPKG_DEBUG", "1")
    assert tfpkg.load(frozen(build, (1, 2, 2, 2, 2)), engine="auto").engine == "tensorflow"
    assert reason in capsys.readouterr().err


def test_auto_remembers_a_refusal(frozen, cache, forbid_converting, monkeypatch, capsys):
    graph = frozen(lambda ops, x: ops.add(x, ops.random_uniform([2], dtype=np.float32), name="y"))
    with pytest.raises(ConversionError):
        tfpkg.load(graph, engine="lite")
    assert not entries(cache)
    assert tfpkg.load(graph, engine="auto").engine == "tensorflow"
    forbid_converting()
    monkeypatch.setenv("TFPKG_DEBUG", "1")
    assert tfpkg.load(graph, engine="auto").engine == "tensorflow"
    assert "differs from the original's" in capsys.readouterr().err


def test_auto_stays_where_nothing_can_be_converted(tripling, cache, forbid_converting):
    forbid_converting()
    assert tfpkg.load(tripling, engine="auto").engine == "tensorflow"
    assert not entries(cache)


def test_a_lite_file_runs_on_lite_only():
    path = support.lite_model("triple")
    assert {tfpkg.load(path, engine=each).engine for each in (None, "lite", "auto")} == {"lite"}
    with pytest.raises(InvalidArgumentError, match="libtensorflow cannot run"):
        tfpkg.load(path, engine="tensorflow")
    with pytest.raises(InvalidArgumentError, match="'lite' or 'auto', not 'fast'"):
        tfpkg.load(path, engine="fast")


def test_a_variable_that_no_output_depends_on_does_not_stop_a_conversion():
    with tfpkg.load(MODELS / "unused_seed", engine="lite") as model:
        assert (model.engine, model.stateful) == ("lite", False)
        assert model([1, 2])["y"].tolist() == [2, 4]

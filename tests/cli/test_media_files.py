"""`tfpkg run` on pictures, sounds and folders."""

import csv
import json
import re
import shutil
import subprocess
import sys
import tracemalloc
import wave
import zipfile
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import support
import tfpkg

MODELS = support.FIXTURES / "metadata"
COLOURS, MONO = MODELS / "colours.tflite", MODELS / "mono.tflite"
RED, BLUE = (200, 110, 70), (100, 60, 170)  # The model sees (2, 0, -1) and (0, -1, 1).


def picture(path, colour=RED, size=(30, 20)):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", size, colour).save(path, "PNG")
    return path


def sound(path):
    """Two windows, which are loudest at their second and at their third sample."""
    try:
        import soundfile  # noqa: F401
    except ImportError:
        support.skip("platform", "soundfile is not installed for this platform")
    samples = np.zeros(1000, "<i2")
    samples[[1, 802]] = 16384
    with wave.open(path, "wb") as file:
        file.setparams((1, 2, 8000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    return path


def rows(path="out.csv"):
    """Quoted cells are text, and the others numbers."""
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.reader(file, quoting=csv.QUOTE_NONNUMERIC))


def graph(build):
    with tfpkg.Graph() as built:
        build(tfpkg.Ops(built))
        Path("graph.pb").write_bytes(built.to_graph_def())
    return "graph.pb"


def test_a_picture_alone_gives_the_models_best_labels(cli, examples):
    for path in (examples / "images").iterdir():
        _, columns, *classes = cli("run", examples / "digits.tflite", path).rows
        assert (columns[2], len(classes), classes[0][2]) == ("label", 5, path.stem)


def test_an_output_without_labels_is_shown_whole(cli):
    shown = cli("run", COLOURS, picture("red.png")).rows
    assert (shown[2], shown[5]) == (["0", "2.0000", "red"], ["same", "float32[1,", "72]"])


def test_json_has_every_score_and_the_files_name(cli):
    printed = cli("run", COLOURS, picture("red.png"), "--json").json
    assert (printed["file"], printed["first"]) == ("red.png", [[2, 0, -1]])


def test_a_locale_or_a_file_chooses_other_labels(cli):
    def best(*args):
        printed = cli("run", COLOURS, picture("red.png"), "--json", *args).json
        return printed["first"][0][0]["label"]

    Path("mine.txt").write_text("r\ng\nb")
    assert (best("--top=1"), best("--locale=fr"), best("--labels=mine.txt")) == (
        "red",
        "écarlate",
        "r",
    )
    assert "it has ['en', 'fr']" in cli("run", COLOURS, "red.png", "--locale=de").error
    assert "has none" in cli("run", MODELS / "int8.tflite", "red.png", "--locale=de").error


def test_labels_that_do_not_fit_their_output_are_left_out_with_a_warning(cli):
    content = COLOURS.read_bytes()
    Path("model").write_bytes(content.replace(b"en.txt", b"no.txt", 1))
    assert cli("run", "model", picture("red.png"), "--top=1").rows[2][2] == "écarlate"
    with zipfile.ZipFile("model", "a") as archive:
        archive.writestr("no.txt", "only one")
    result = cli("run", "model", "red.png", "--top=1")
    assert (result.code, "label" in result.out) == (0, False)
    assert "warning: the model's 1 labels for 'first' are left out" in result.err


@pytest.mark.parametrize(
    ("text", "red"),
    [("0,1", 200 / 255), ("-1,1", 145 / 255), ("imagenet", 1.3070), ("100,0,0/50", 2)],
)
def test_a_float_model_that_gives_no_range_asks_for_one(cli, text, red):
    model = graph(lambda ops: ops.identity(ops.placeholder("float32", shape=[2, 2, 3]), name="y"))
    picture("photos/a.png"), picture("photos/b.png")
    assert cli("run", model, "photos").error.count("--normalize") == 1
    printed = cli("run", model, "photos/a.png", "--normalize", text, "--json").json
    assert printed["y:0"][0][0][0] == pytest.approx(red, abs=1e-4)


def test_a_range_for_an_array_is_refused_and_not_ignored(cli, examples):
    args = "run", examples / "digits.tflite", examples / "digit.npy", "--normalize=-1,1"
    assert "no input is one" in cli(*args).error


def test_a_folder_is_read_as_people_keep_it(cli):
    picture("photos/día 1/b, 'blue'.JPG", BLUE), picture("photos/a.png")
    picture("photos/no suffix"), picture("photos/.hidden/c.png"), sound("photos/memo.wav")
    for junk in ("notes.txt", "._a.png", "Thumbs.db", "broken.png"):
        Path("photos", junk).write_text("no picture")
    result = cli("run", COLOURS, "photos", "--top", 1, "-o", "out.csv")
    first, last = result.err.splitlines()
    assert (result.code, result.out, "broken.png is not a picture" in first) == (1, "", True)
    assert last == "tfpkg: error: 1 of 4 files failed; the others were run"
    heading, *found = rows()
    assert heading[:4] == ["file", "first class_1", "first score_1", "first label_1"]
    assert [[Path(row[0]).as_posix(), *row[1:4]] for row in found] == [
        ["photos/a.png", 0, 2, "red"],
        ["photos/no suffix", 0, 2, "red"],
        ["photos/día 1/b, 'blue'.JPG", 2, 1, "blue"],
    ]


def test_results_keep_their_files_order_across_workers(cli):
    for n in range(60):
        picture(f"photos/{n:02}.png", (n, 0, 0))
    for n in (0, 17, 18, 59):
        Path(f"photos/{n:02}.png").write_bytes(b"")
    result = cli("run", MODELS / "uint8.tflite", "photos", "--json")
    printed = [json.loads(line) for line in result.out.splitlines()]
    assert (len(printed), result.err.count("is empty")) == (56, 4)
    assert re.findall(r"(\d+)\.png is empty", result.err) == ["00", "17", "18", "59"]
    assert all(int(Path(each["file"]).stem) == each["first"][0][0] for each in printed)


def test_a_folder_is_never_held_whole(cli):
    def build(ops):
        ops.max(ops.placeholder("float32", shape=[1, 256, 256, 3]), [1, 2], name="y")

    model = graph(build)
    for n in range(100):  # 79 MB as floats.
        picture(f"photos/{n}.png")
    tracemalloc.start()
    try:
        assert cli("run", model, "photos", "--normalize=0,1", "-o", "out.csv") == (0, "", "")
        assert tracemalloc.get_traced_memory()[1] < 40e6
    finally:
        tracemalloc.stop()
    assert rows()[0] == ["file", "y:0[0]", "y:0[1]", "y:0[2]"]
    assert len(rows()) == 101


def test_a_size_that_the_model_cannot_take_fails_only_its_file(cli):
    def build(ops):
        pixels = ops.placeholder("uint8", shape=[1, None, None, 3])
        ops.max(ops.reshape(pixels, [-1, 2]), [0, 1], name="y")

    for n, side in enumerate([2, 3, 4, 5, 6]):
        picture(f"photos/{n}.png", size=(side, side))
    result = cli("run", graph(build), "photos", "-o", "out.csv")
    assert [Path(row[0]).name for row in rows()[1:]] == ["0.png", "2.png", "4.png"]
    assert (result.code, "1.png: " in result.err, "3.png: " in result.err) == (1, True, True)


def test_a_failure_that_no_size_explains_ends_the_run_after_the_files_before_it(cli):
    def build(ops):
        pixels = ops.placeholder("float32", shape=[1, 2, 2, 3])
        ops.max(ops.check_numerics(ops.log(pixels), "dark"), [0, 1, 2, 3], name="y")

    picture("photos/a.png"), picture("photos/b.png", (0, 0, 0)), picture("photos/c.png")
    result = cli("run", graph(build), "photos", "--normalize=0,1", "--json")
    assert (result.code, Path(json.loads(result.out)["file"]).name) == (1, "a.png")
    assert "b.png: " in result.err


def test_a_named_folder_is_not_given_twice(cli):
    picture("photos/a.png")
    assert "given twice" in cli("run", COLOURS, "x=photos", "x=[1]").error


def test_when_nothing_can_be_run_an_earlier_table_stays(cli):
    Path("photos").mkdir()
    assert "has no pictures or sounds" in cli("run", COLOURS, "photos").error
    Path("photos/a.png").touch()
    Path("out.csv").write_text("old")
    assert "no file could be run" in cli("run", COLOURS, "photos", "-o", "out.csv").error
    assert Path("out.csv").read_text() == "old"


def test_names_and_labels_stay_text_in_a_table(cli):
    names = [picture("007"), picture("=1+1.png"), picture("@x.png")]
    cli("run", COLOURS, "./007", *names[1:], "--locale=fr", "-o", "out.csv")
    heading, *found = rows()
    assert [row[0] for row in found] == ["./007", "./=1+1.png", "./@x.png"]
    assert heading[:4] == ["file", "first écarlate", "first [1]", "first =bleu"]
    cli("run", COLOURS, picture("blue.png", BLUE), "--locale=fr", "--top=1", "-o", "out.csv")
    assert rows()[1][3] == "'=bleu"


def test_labels_head_the_columns_of_a_table(cli, echo):
    Path("labels.txt").write_text("1e5\ncrane\ncrane\n-1")
    cli("run", echo("float32"), "[0.1, 2, NaN, 4]", "--labels=labels.txt", "-o", "out.csv")
    assert Path("out.csv").read_text().splitlines() == [
        '"file","1e5","crane[1]","crane[2]","\'-1"',
        '"[0.1, 2, NaN, 4]",0.1,2.0,nan,4.0',
    ]
    assert (
        "has 4 labels" in cli("run", "echo.pb", "[1]", "--labels=labels.txt", "-o", "out.csv").error
    )


def test_outputs_that_make_no_table_are_refused(cli, echo):
    assert "would not line up" in cli("run", echo("int32"), "[1]", "[1, 2]", "-o", "out.csv").error
    np.save("wide.npy", np.zeros(20_000, np.int32))
    assert "16,384 columns" in cli("run", echo("int32"), "wide.npy", "-o", "out.csv").error


def test_each_window_of_a_sound_is_a_call_with_its_time(cli):
    shown = cli("run", MONO, sound("dog.wav"), "--top", 1).rows
    assert shown[0:3:2] == [["dog.wav", "at", "0.00", "s:", "first"], ["1", "0.5000", "b"]]
    assert shown[6:9:2] == [["dog.wav", "at", "0.10", "s:", "first"], ["2", "0.5000", "c"]]
    cli("run", MONO, "x=dog.wav", "-o", "out.csv")
    assert [row[:5] for row in rows()] == [
        ["file", "start", "first a", "first b", "first c"],
        ["dog.wav", 0, 0, 0.5, 0],
        ["dog.wav", 0.1, 0, 0, 0.5],
    ]
    cli("run", MONO, "dog.wav", "-o", "out.npz")
    with np.load("out.npz") as saved:
        assert (saved["1/file"], saved["1/start"], saved["1/first"][0, 2]) == ("dog.wav", 0.1, 0.5)


def test_a_folder_of_sounds_leaves_its_pictures_alone(cli):
    picture("album/cover.png"), sound("album/one.wav")
    shutil.copy("album/one.wav", "album/two.wav")
    assert len(cli("run", MONO, "album", "--json").rows) == 4


@pytest.mark.parametrize(
    "args", [["a.png", "b.png"], ["b=b.png", "a=a.png"], ["b=b.png", "a.png"], ["b=b.png", "one"]]
)
def test_pictures_fill_several_inputs_as_arrays_do(cli, args):
    def build(ops):
        a, b = (ops.placeholder("int32", shape=[2, 2, 3], name=name) for name in "ab")
        ops.sub(a, b, name="y")

    picture("a.png"), picture("b.png", BLUE), picture("one/a.png")
    assert cli("run", graph(build), *args, "--json").json["y:0"][0][0] == [100, 50, -100]


def test_a_picture_may_come_through_a_pipe(examples):
    command = [sys.executable, "-m", "tfpkg", "run", examples / "digits.tflite", "-", "--top=1"]
    given = (examples / "images" / "nine.png").read_bytes()
    assert subprocess.check_output(command, input=given).split()[-1] == b"nine"


@pytest.mark.parametrize("inputs", [["sounds"], ["sounds/a.wav", "sounds/b.wav"]])
def test_each_sound_starts_from_the_loaded_state_and_carries_it_on(cli, inputs):
    ops = tfpkg.Ops(tfpkg.Graph())
    table = ops.mutable_hash_table_v2(np.int64, np.float32)
    before = ops.lookup_table_find_v2(table, np.int64(0), np.float32(0))
    total = ops.add(before, ops.sum(ops.placeholder(np.float32, shape=[800]), 0))
    with ops.control_dependencies([ops.lookup_table_insert_v2(table, np.int64(0), total)]):
        ops.identity(total, name="y")
    Path("total.pb").write_bytes(ops.graph.to_graph_def())
    Path("sounds").mkdir()
    sound("sounds/a.wav"), sound("sounds/b.wav")
    result = cli("run", "total.pb", *inputs, "--sample-rate", 8000, "--state", "carry", "--json")
    assert [json.loads(line)["y:0"] for line in result.out.splitlines()] == [0.5, 1, 0.5, 1]


@pytest.mark.parametrize("flags", [[], ["--quantize"]])
def test_the_best_classes_are_those_of_the_calibrated_scores(cli, flags):
    path = picture("a.png", (224, 192, 160))  # The scores are 0.75, 0.5 and 0.25.
    (best,) = cli("run", MODELS / "calibrated.tflite", path, "--top", 3, "--json", *flags).json[
        "first"
    ]
    assert [each["class"] for each in best] == [1, 2, 0]
    assert [each["score"] for each in best] == pytest.approx([0.5 / 1.5, 0.25, 0.075 / 1.75])

"""The examples, used as their docstrings say. Every server listens on loopback only."""

import csv
import http.client
import importlib.util
import json
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np
import pytest

import support
import tfpkg

EXAMPLES = support.ROOT / "examples"
ROWS = np.random.default_rng(0).random((240, 8, 8, 1), np.float32)
both_formats = pytest.mark.parametrize("model", ["digits.tflite", "digits_saved_model"])


def require(module):
    if not importlib.util.find_spec(module):
        support.skip("tool", f"{module} is not installed")


def run_example(name, *args, check=True):
    code = "import runpy, sys; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name='__main__')"
    return support.run_python(code, name, *args, cwd=EXAMPLES, check=check)


@pytest.fixture(scope="module")
def expected():
    with tfpkg.load(EXAMPLES / "digits.tflite") as model:
        return model(ROWS)["probabilities"]


def test_both_formats_are_the_same_model(expected):
    with tfpkg.load(EXAMPLES / "digits_saved_model") as model:
        np.testing.assert_allclose(model(ROWS)["probabilities"], expected, atol=1e-4)


def labels_by_name(output):
    return {Path(row["picture"]).name: row["label"] for row in csv.DictReader(output.splitlines())}


@both_formats
def test_the_sample_pictures_are_classified_as_they_are_named(model):
    require("PIL")
    found = labels_by_name(run_example("classify_images.py", model, "images", "labels.txt").stdout)
    assert found == {path.name: path.stem for path in (EXAMPLES / "images").iterdir()}


def test_pictures_are_classified_as_people_keep_them(tmp_path):
    require("PIL")
    from PIL import ExifTags, Image, ImageOps

    with Image.open(EXAMPLES / "images" / "four.png") as file:
        four = file.copy()
    (tmp_path / "día 1").mkdir()
    four.convert("RGB").resize((300, 200)).save(tmp_path / "día 1" / "colour, wide.JPG")
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    four.rotate(90).save(tmp_path / "sideways.jpeg", exif=exif)
    Image.merge("LA", [Image.new("L", four.size), ImageOps.invert(four)]).save(tmp_path / "ink.png")
    Image.fromarray(np.asarray(four).astype(np.uint16) * 257).save(tmp_path / "deep.png")
    for junk in ("notes.txt", "._ink.png", "broken.png"):
        (tmp_path / junk).write_text("no picture")

    result = run_example("classify_images.py", "digits.tflite", tmp_path, "labels.txt", check=False)
    names = ["colour, wide.JPG", "sideways.jpeg", "ink.png", "deep.png"]
    assert labels_by_name(result.stdout) == dict.fromkeys(names, "four")
    (complaint,) = result.stderr.splitlines()
    assert (result.returncode, "broken.png" in complaint) == (1, True)


def post(port, body):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request("POST", "/", body)
        response = connection.getresponse()
        return response.status, json.load(response)


def check_service(port, expected):
    slices = [slice(start, start + 1 + start % 3) for start in range(60)]
    bodies = [json.dumps({"image": ROWS[rows].tolist()}) for rows in slices]
    with ThreadPoolExecutor(4) as clients:
        answers = list(clients.map(lambda body: post(port, body), bodies))
    for rows, (status, outputs) in zip(slices, answers, strict=True):
        assert status == 200
        np.testing.assert_allclose(outputs["probabilities"], expected[rows], atol=1e-4)
    for body, cause in [("{", "Expecting"), ('{"x": 1}', "'image'"), ('{"image": "a"}', "float32")]:
        status, answer = post(port, body)
        assert (status, cause in answer["error"]) == (400, True)


@contextmanager
def running(*args, **options):
    with subprocess.Popen([sys.executable, *args], cwd=EXAMPLES, text=True, **options) as server:
        try:
            yield server
        finally:
            server.terminate()


THREADED_SERVER = """
import socketserver, sys
from wsgiref.simple_server import WSGIServer, make_server
from serve import create_app

class Server(socketserver.ThreadingMixIn, WSGIServer):
    pass

server = make_server("127.0.0.1", 0, create_app(sys.argv[1]), Server)
print(server.server_port, flush=True)
server.serve_forever()
"""


@both_formats
def test_a_threaded_server_shares_one_model(model, expected):
    with running("-c", THREADED_SERVER, model, stdout=subprocess.PIPE) as server:
        check_service(int(server.stdout.readline()), expected)


@pytest.mark.needs_fork
@pytest.mark.parametrize(
    ("model", "flags"), [("digits.tflite", ["--preload"]), ("digits_saved_model", [])]
)
def test_a_pre_forking_server(model, flags, expected):
    require("gunicorn")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        args = [f"--bind=fd://{listener.fileno()}", "--workers=2", "--threads=2", *flags]
        args.append("--no-control-socket")
        app = f"serve:create_app({model!r})"
        with running("-m", "gunicorn", *args, app, pass_fds=[listener.fileno()]) as server:
            check_service(listener.getsockname()[1], expected)
    assert server.returncode == 0


@pytest.fixture
def partitions(tmp_path):
    """Of uneven lengths, one of them empty."""
    (tmp_path / "in").mkdir()
    for index, rows in enumerate(np.split(ROWS, [1, 1, 30, 37, 90, 100, 140, 200, 210])):
        np.save(tmp_path / "in" / f"part-{index}.npy", rows)
    return tmp_path / "in"


def check_results(folder, expected):
    assert sorted(path.name for path in folder.iterdir()) == [f"part-{i}.npz" for i in range(10)]
    parts = []
    for path in sorted(folder.iterdir()):
        with np.load(path) as outputs:
            parts.append(outputs["probabilities"])
    np.testing.assert_allclose(np.concatenate(parts), expected, atol=1e-4)


def test_dask_scores_a_saved_model(partitions, tmp_path, expected):
    require("distributed")
    result = run_example("score_with_dask.py", "digits_saved_model", partitions, tmp_path / "out")
    assert result.stdout == "scored 240 rows\n"
    check_results(tmp_path / "out", expected)


KILL_A_WORKER = """
    import os, sys
    from pathlib import Path
    import numpy, psutil
    from distributed import Client, LocalCluster
    import score_with_dask

    partitions, results, marker = map(Path, sys.argv[1:])

    def arm():
        '''Kill the first worker that comes to its third file, with that file half written.'''
        save, calls = numpy.savez, []

        def save_or_die(file, **arrays):
            calls.append(file)
            if len(calls) == 3:
                try:
                    marker.touch(exist_ok=False)
                except FileExistsError:
                    pass
                else:
                    os.write(file.fileno(), b"PK")
                    psutil.Process().kill()
            save(file, **arrays)

        numpy.savez = save_or_die

    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster:
        with Client(cluster) as client:
            client.run(arm)
            print(score_with_dask.score(client, "digits.tflite", partitions, results))
"""


def test_dask_loses_and_doubles_no_row_when_a_worker_is_killed(partitions, tmp_path, expected):
    require("distributed")
    args = partitions, tmp_path / "out", tmp_path / "killed"
    assert support.run_python(KILL_A_WORKER, *args, cwd=EXAMPLES).stdout == "240\n"
    assert (tmp_path / "killed").exists()
    check_results(tmp_path / "out", expected)

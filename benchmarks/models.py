"""The models to measure. Run as a script, in the peer's environment, it makes those it can."""

import subprocess
import sys
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "build" / "benchmarks"
MOBILENET_LITE = FOLDER / "mobilenet_v2.tflite"
MOBILENET_SAVED = FOLDER / "mobilenet_v2"
ONE_OP_GRAPH = FOLDER / "one_op.pb"
DIGITS_SAVED = ROOT / "examples" / "digits_saved_model"


def prepare(peer: str) -> None:
    """Make and fetch whatever is not there yet."""
    FOLDER.mkdir(parents=True, exist_ok=True)
    if not MOBILENET_LITE.exists():
        subprocess.run([peer, __file__], check=True, capture_output=True)
    if not mediapipe():
        command = [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "-d", str(FOLDER)]
        command += ["--python-version=3.11", "--platform=manylinux2014_x86_64"]
        subprocess.run([*command, "mediapipe==0.10.14"], check=True)
        with zipfile.ZipFile(next(FOLDER.glob("mediapipe-*.whl"))) as wheel:
            wheel.extractall(FOLDER, [n for n in wheel.namelist() if n.endswith(".tflite")])


def mediapipe() -> list[Path]:
    """MediaPipe's models, but for the one whose custom ops neither side has."""
    return sorted(p for p in FOLDER.glob("mediapipe/**/*.tflite") if "attention" not in p.name)


def _make() -> None:
    import keras
    import tensorflow as tf

    with tf.Graph().as_default() as graph:
        tf.negative(tf.compat.v1.placeholder(tf.float32, [4], name="x"), name="y")
    ONE_OP_GRAPH.write_bytes(graph.as_graph_def().SerializeToString())

    keras.utils.set_random_seed(0)
    network = keras.applications.MobileNetV2(weights=None, classifier_activation=None)
    # With their default statistics, the normalisations shrink every activation to nothing.
    for layer in network.layers:
        if isinstance(layer, keras.layers.BatchNormalization):
            layer.momentum = 0.0
    network(tf.random.uniform([4, 224, 224, 3]), training=True)
    network.export(MOBILENET_SAVED)
    converter = tf.lite.TFLiteConverter.from_saved_model(str(MOBILENET_SAVED), ["serving_default"])
    MOBILENET_LITE.write_bytes(converter.convert())


if __name__ == "__main__":
    _make()

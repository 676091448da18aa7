import pickle
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import support
import tfpkg
from tfpkg import errors
from tfpkg._conversion.comparison import seeded_inputs
from tfpkg._runtime.gpu import litert

pytestmark = pytest.mark.usefixtures("gpu")
RANDOM = np.random.default_rng(0)


def path(name):
    own = support.FIXTURES / "gpu" / f"{name}.tflite"
    return own if own.exists() else support.lite_model(name)


def both(name, **options):
    return tfpkg.load(path(name), device="gpu", **options), tfpkg.load(path(name), **options)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def assert_same(got, expected, tolerance=1e-5):
    assert list(got) == list(expected)
    for name, value in expected.items():
        assert (got[name].dtype, got[name].shape) == (value.dtype, value.shape)
        np.testing.assert_allclose(got[name], value, tolerance, tolerance)


@pytest.fixture
def compiled(monkeypatch):
    """The shape of the first input of each program that is compiled from now on."""
    shapes, real = [], litert.Program

    def record(data, ports, precision):
        shapes.append(ports[0][0][0].shape)
        return real(data, ports, precision)

    monkeypatch.setattr(litert, "Program", record)
    return shapes


def test_open_axes_are_compiled_once_for_each_shape(compiled):
    on_gpu, on_cpu = both("picture")
    assert (on_gpu.device, on_gpu.engine, on_cpu.device) == ("gpu", "lite", "cpu")
    report = on_gpu._backend.report
    assert report["ops"] == report["ops_on_gpu"] == 5  # The arithmetic on shapes has gone.
    for shape in [(2, 5, 7, 2), (1, 32, 32, 2), (2, 5, 7, 2), (0, 5, 7, 2)]:
        x = floats(*shape)
        assert_same(on_gpu.predict(x) if not len(x) else on_gpu(x), on_cpu.predict(x))
    assert compiled == [(1, 32, 32, 2), (2, 5, 7, 2)]


def test_stages_give_every_output_as_an_array_of_its_own():
    on_gpu, on_cpu = both("text")
    ids = RANDOM.integers(0, 10, (1, 32), np.int32)
    for _ in range(2):
        outputs = on_gpu(ids)
        assert_same(outputs, on_cpu(ids))
        arrays = [ids, *outputs.values()]
        assert sum(np.shares_memory(a, b) for a in arrays for b in arrays) == len(arrays)
        for array in outputs.values():
            array[...] = 0


@pytest.mark.parametrize("name", ["dropout", "old_values"])
def test_loop_on_the_cpu_gets_the_shapes_that_earlier_stages_computed(name):
    source = support.FIXTURES / "lite_flex" / f"{name}.tflite"
    on_gpu, on_cpu = tfpkg.load(source, device="gpu"), tfpkg.load(source)
    inputs = seeded_inputs(on_cpu.default_signature.inputs, batch=3, length=4, integers_below=2)
    assert_same(on_gpu(inputs), on_cpu(inputs))


@pytest.mark.parametrize(
    ("name", "value"),
    [("text", [[10] * 32]), ("text", [[3, 10]]), ("picture", np.zeros((1, 5, 5, 3), "f"))],
)
def test_errors_are_the_cpus(name, value):
    def error(model):
        with pytest.raises(errors.StatusError) as caught:
            model(value)
        return type(caught.value), str(caught.value)

    assert len({error(model) for model in both(name)}) == 1


def test_predict_pads_so_that_any_number_of_rows_needs_few_shapes(compiled):
    on_gpu, on_cpu = both("dense")
    for rows in (5, 7, 8, 1030, 3000):
        x = floats(rows, 4)
        assert_same(on_gpu.predict(x), on_cpu.predict(x))
    assert [rows for rows, _ in compiled] == [1, 8, 1024]


def test_threads_share_a_model_while_old_shapes_are_dropped():
    on_gpu, on_cpu = both("dense")
    requests = [floats(1 + number % 10, 4) for number in range(30)]
    with ThreadPoolExecutor(4) as pool:
        for x, got in zip(requests, pool.map(on_gpu, requests), strict=True):
            assert_same(got, on_cpu(x))


@pytest.mark.parametrize("key", tfpkg.load(path("traps")).signatures)
def test_ops_that_litert_gets_wrong_stay_on_the_cpu(key):
    on_gpu, on_cpu = both("traps", signature=key)
    inputs = {name: floats(*spec.shape) for name, spec in on_cpu.default_signature.inputs.items()}
    assert_same(on_gpu(inputs), on_cpu(inputs), 2e-3 if key in ("sine", "low_pool") else 1e-5)
    assert on_gpu._backend.report["ops_on_gpu"] < on_gpu._backend.report["ops"]


def test_only_a_divisor_that_cannot_be_huge_goes_to_the_gpu():
    softsign = tfpkg.load(path("traps"), device="gpu", signature="softsign")
    np.testing.assert_array_equal(*softsign(np.full((4, 6), 3e38, "f")).values(), 1)
    report = tfpkg.load(path("unit"), device="gpu")._backend.report
    assert report["ops_on_gpu"] == report["ops"]


def test_empty_tensor_inside_the_model_is_left_to_the_cpu(compiled):
    on_gpu, on_cpu = both("inner_empty")
    x = floats(1, 2, 3)
    assert_same(on_gpu(x), on_cpu(x))
    assert compiled == [(1, 32, 3)]


def test_nan_is_not_lost():
    on_gpu, on_cpu = both("traps", signature="reverse")
    x = np.where(np.eye(4, 6), np.nan, floats(4, 6))
    assert_same(on_gpu(x), on_cpu(x))
    assert np.isnan(*on_gpu(x).values()).sum() == 4


def test_half_precision_is_only_by_request():
    (exact, on_cpu), x = both("dense"), floats(1, 4)
    half = tfpkg.load(path("dense"), device="gpu", precision="float16")
    gaps = [np.abs(np.subtract(*m(x).values(), *on_cpu(x).values())).max() for m in (exact, half)]
    assert gaps[0] < 1e-5 < gaps[1] < 1e-1


def test_8_bit_weights_are_allowed_their_rounding():
    on_gpu, on_cpu = both("small_weights")
    x = floats(1, 32)
    assert_same(on_gpu(x), on_cpu(x), 0.2)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("counter", "it has state"),
        ("running_sum", "it has state"),
        ("where", "the shape of its output .* depends on the data, at op WHERE"),
        ("quantized", "takes float32 ops of known shapes, and it has none"),
        ("mismatch", "the answers of .* are off by"),
    ],
)
def test_refusal_names_the_model_and_lets_go_of_its_bytes(name, reason):
    with pytest.raises(errors.UnsupportedOpError, match=f"{name}.tflite cannot run .*{reason}"):
        tfpkg.load(path(name), device="gpu")


def test_tensor_that_the_adapter_cannot_hold_says_to_use_smaller_batches():
    model = tfpkg.load(path("any_rank"), device="gpu")
    if not model._backend.report["software"]:
        support.skip("platform", "a real GPU's limit takes gigabytes to reach")
    with pytest.raises(errors.ResourceExhaustedError, match="smaller batches"):
        model(np.zeros(9_000_000, "f"))
    assert_same(model([1.0]), tfpkg.load(path("any_rank"))([1.0]))


def test_saved_model_is_converted_and_pickles_with_its_device():
    source, digit = (support.ROOT / "examples" / n for n in ("digits_saved_model", "digit.npy"))
    with tfpkg.load(source, device="gpu") as model:
        restored = pickle.loads(pickle.dumps(model))
    assert (restored.device, restored.format) == ("gpu", "saved_model")
    assert restored(np.load(digit))["probabilities"].argmax() == 7


def test_close_refuses_calls_and_lets_go_of_the_bytes():
    content = bytearray(path("text").read_bytes())
    with tfpkg.load(content, device="gpu") as model:
        pass
    model.close()
    content.clear()
    with pytest.raises(errors.ClosedError):
        model([[1]])


def test_cancel_stops_predict_and_the_model_goes_on():
    model = tfpkg.load(path("dense"), device="gpu")
    timer = threading.Timer(0.2, model.cancel)
    timer.start()
    with pytest.raises(errors.CancelledError):
        model.predict(np.zeros((10**6, 4), "f"), batch_size=1)
    timer.join()
    assert_same(model([[1, 2, 3, 4]]), tfpkg.load(path("dense"))([[1, 2, 3, 4]]))

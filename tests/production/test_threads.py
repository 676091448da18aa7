import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tfpkg
from tfpkg.errors import ClosedError

ROWS = np.random.default_rng(0).random((64, 8, 8, 1), np.float32)


def in_threads(*functions):
    with ThreadPoolExecutor(len(functions)) as pool:
        return [future.result() for future in [pool.submit(f) for f in functions]]


@pytest.fixture
def model(digits):
    with tfpkg.load(digits) as model:
        yield model


def callers(model):
    """Functions that each use the model in their own way and shape, and check what comes back."""
    expected = model(ROWS)["probabilities"]

    def check(outputs, rows):
        np.testing.assert_allclose(outputs["probabilities"], expected[rows], atol=1e-5)

    def call(rows):
        return lambda: check(model(ROWS[rows]), rows)

    def stream():
        for row, outputs in enumerate(model.map(ROWS[:12, None], workers=2)):
            check(outputs, [row])

    order = np.arange(600) % len(ROWS)
    slices = [slice(0, 1), slice(1, 2), slice(2, 9), slice(20, 64)]
    return [*map(call, slices), stream, lambda: check(model.predict(ROWS[order]), order)]


def test_each_thread_gets_its_own_answer(model):
    in_threads(*(lambda use=use: [use() for _ in range(40)] for use in callers(model)))


def test_reset_does_not_disturb_other_threads(model):
    finished = threading.Event()

    def reset():
        try:
            for _ in range(5):
                model.reset()
        finally:
            finished.set()

    def until_finished(use):
        while not finished.is_set():
            use()

    in_threads(*(lambda use=use: until_finished(use) for use in callers(model)), reset)


@pytest.mark.parametrize("attempt", range(4))
def test_callers_that_race_with_close_get_an_answer_or_a_closed_error(model, attempt):
    uses = callers(model)
    ready = threading.Barrier(len(uses) + 2)

    def until_closed(use):
        ready.wait()
        with pytest.raises(ClosedError):
            while True:
                use()

    def close():
        ready.wait()
        time.sleep(0.01 * attempt)
        model.close()

    in_threads(*(lambda use=use: until_closed(use) for use in uses), close, close)


def test_close_waits_for_the_run_in_progress(counting):
    for n in (10**power for power in range(4, 9)):  # Until the run is still going at the close.
        model = tfpkg.load(counting)
        model(1)
        with ThreadPoolExecutor(1) as pool:
            run = pool.submit(model, n)
            time.sleep(0.05)
            overlapped = not run.done()
            model.close()
        if overlapped and not isinstance(run.exception(), ClosedError):
            assert list(run.result().values()) == [n]
            return
    pytest.fail("no run overlapped with close()")

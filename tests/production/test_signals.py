"""Ctrl-C and signal handlers, at whatever moment they come. Each test runs in a child."""

import pytest

import support

pytestmark = pytest.mark.posix_only

INTERRUPT = """
    import faulthandler, signal, sys, time
    import numpy as np, tfpkg

    signal.signal(signal.SIGALRM, signal.default_int_handler)

    def interrupted(work, trials):
        '''Yield after each run of `work`, which is struck at moments spread over its length.'''
        work(0)
        work(1)  # A second shape brings imports of its own, which are no part of a run's length.
        start = time.perf_counter()
        work(2)
        for trial, delay in enumerate(np.linspace(5e-6, time.perf_counter() - start, trials)):
            faulthandler.dump_traceback_later(60, exit=True)
            try:
                signal.setitimer(signal.ITIMER_REAL, delay)
                work(trial)
                time.sleep(delay + 0.05)  # A signal that a finalizer swallowed ends no sleep.
            except KeyboardInterrupt:
                pass
            yield trial
"""


def run(code, *args):
    return support.run_python(INTERRUPT + code, *args, cwd=support.FIXTURES).stdout


@pytest.mark.parametrize("held", ["life", "turn"])
def test_ctrl_c_never_leaves_a_lease_behind(held):
    code = f"""
    from tfpkg._native.lifecycle import Lifecycle, Turn

    life = Lifecycle("it")
    turn = Turn(life)

    def work(trial):
        for _ in range(500):
            with {held}:
                pass

    print(max(life._count for _ in interrupted(work, 300)))
    """
    assert run(code) == "0\n"


def test_ctrl_c_in_a_resize_leaves_every_signature_usable():
    support.needs_lite("TfLiteInterpreterGetSignatureRunner")
    code = """
    signatures = tfpkg.load("lite/signatures.tflite").signatures

    def work(trial):
        x = np.full((1 + trial % 5, 3), trial, "f")
        assert (signatures["scale"](x)["half"] == x / 2).all()
        assert (signatures["add"](a=x[:, 0], b=x[:, 1])["sum"] == 2 * trial).all()

    for trial in interrupted(work, 800):
        work(trial)
    """
    run(code)


def test_ctrl_c_never_zeroes_or_garbles_carried_state():
    code = """
    model = tfpkg.load("core/echo.tflite", state="carry")

    def work(trial):
        model(np.ones((1, 1 + trial % 3, 1), "f"))

    model(np.ones((1, 40, 1), "f"))  # Ones now keep the state at 2.
    for trial in interrupted(work, 800):
        assert model([[[1]]])["y"].item() == 2
    """
    run(code)


@pytest.mark.parametrize("call", ["list(model.map([x] * 30, workers=4))", "model.predict(rows)"])
def test_ctrl_c_stops_bulk_calls_as_their_workers_start(call):
    code = f"""
    model, x = tfpkg.load("lite/triple.tflite", threads=3), np.ones((1, 2, 3), "f")
    rows = np.ones((9000, 2, 3), "f")
    for _ in interrupted(lambda _: {call}, 200):
        assert model(x)["output"].sum() == 18
    """
    run(code)


def test_close_in_a_signal_handler_closes_and_then_frees(counting):
    code = """
    content = bytearray(open(sys.argv[1], "rb").read())
    model = tfpkg.load(content)
    model(1)
    signal.signal(signal.SIGALRM, lambda *_: model.close())
    signal.setitimer(signal.ITIMER_REAL, 0.01)
    try:
        while True:
            assert list(model(30_000).values()) == [30_000]
    except tfpkg.errors.ClosedError:
        content.clear()  # Only once the model has let go of it.
        print(model.closed)
    """
    assert run(code, counting) == "True\n"

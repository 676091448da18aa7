import collections
import os
import socket

import numpy as np
import pytest

import support
import tfpkg
from tfpkg import errors
from tfpkg._native import protos

Pair = collections.namedtuple("Pair", "left right")
ConfigProto = protos.message("tensorflow.ConfigProto")


@pytest.fixture
def x(ops):
    return ops.placeholder(np.float32, shape=[None], name="x")


@pytest.fixture
def y(ops, x):
    return ops.mul(x, 3.0, name="y")


@pytest.fixture
def never(ops):
    """An output that waits for ever."""
    return ops.queue_dequeue_v2(ops.fifo_queue_v2([np.int32]), [np.int32])[0]


def test_results_come_in_the_structure_of_the_fetches(session, x, y):
    fetches = {"list": [y, "y:0", ("y", y.operation)], "pair": Pair(x, {}), "none": []}
    results = session.run(fetches, {"x:0": [2]})
    assert results == {"list": [6, 6, (None, None)], "pair": Pair(2, {}), "none": []}
    assert isinstance(results["pair"], Pair)
    for mapping in (collections.OrderedDict(a=y), collections.defaultdict(list, a=y)):
        result = session.run(mapping, {x: [1]})
        assert (type(result), result) == (type(mapping), {"a": 3})
    assert session.run([]) == []


def test_feeds_may_be_nested_and_may_cut_into_the_graph(ops, session, x, y):
    total = ops.add(x, y)
    assert session.run(total, {(x, ("y",)): ([1], [[10]])}) == 11


def test_targets_run_for_their_effect(ops, session):
    counter = ops.variable_v2([], np.int32)
    assert session.run([], targets=[ops.assign(counter, 5, name="reset")]) == []
    session.run([], targets="reset")
    session.make_callable([], targets=[ops.assign_add(counter, 2)])()
    assert session.run(counter) == 7
    assert tfpkg.Session(session.graph).run(ops.is_variable_initialized(counter)) == False  # noqa: E712


@pytest.mark.parametrize(
    ("fetches", "feeds", "message"),
    [
        ("z:0", {}, "no operation 'z'"),
        ("y:1", {}, "out of range"),
        (None, {}, "the fetch must be"),
        ("y:0", {}, "must feed a value for placeholder tensor 'x'"),
        ("y:0", [[1]], "feed_dict must be a mapping"),
        ("y:0", {3: [1]}, "the feed must be"),
        ("y:0", {"x:0": [[1]]}, r"feed 'x:0' takes float32\[\?\] but got float32\[1, 1\]"),
        ("y:0", {"x:0": ["a"]}, "feed 'x:0' takes float32 but got string"),
        ("y:0", {"x:0": np.array([1e300])}, "overflows"),
        ("y:0", {"x:0": [1], "x": [2]}, "fed more than once"),
        ("y:0", {("x:0",): 1}, "takes a tuple of 1"),
        ("handle:0", {}, "cannot fetch 'handle:0': a resource"),
        ("y:0", {"handle:0": 1}, "cannot feed 'handle:0': a resource"),
    ],
)
def test_a_bad_run_is_explained_and_does_no_harm(ops, session, y, fetches, feeds, message):
    ops.var_handle_op(np.float32, [], name="handle")
    with pytest.raises(errors.Error, match=message):
        session.run(fetches, feeds)
    assert session.run(y, {"x:0": [1]}) == 3


def test_an_output_of_another_graph_is_refused_even_under_a_known_name(session, y):
    session.run(y, {"x:0": [1]})
    twin = tfpkg.Graph.load(session.graph.to_graph_def()).output("y")
    with pytest.raises(errors.InvalidArgumentError, match="different graph"):
        session.run(twin, {"x:0": [1]})


def test_a_kernels_message_may_hold_any_bytes(ops, session):
    with pytest.raises(errors.InvalidArgumentError, match="could not correctly convert"):
        session.run(ops.string_to_number(b"\xff\xfe"))


def test_a_callable_returns_what_run_would(session, x, y):
    assert session.make_callable(y, [x])([1]) == 3
    assert session.make_callable([y, y], ["x:0"])(np.ones(1, np.float32)) == [3, 3]
    assert session.make_callable({"a": (x, y, "y")}, [x])([1]) == {"a": (1, 3, None)}
    assert session.make_callable("y", [x])([1]) is None


def test_a_callable_checks_its_arguments(session, x, y):
    run = session.make_callable([y], [x])
    for misuse in (run, lambda: run([1], [2]), lambda: run([1], x=[1])):
        with pytest.raises(
            errors.InvalidTypeError, match=r"takes 1 value\(s\) by position \(x:0\)"
        ):
            misuse()


def test_a_callable_keeps_its_session_alive(graph, x, y):
    assert tfpkg.Session(graph).make_callable(y, [x])([2]) == 6


@pytest.mark.parametrize("closing", ["session", "graph"])
def test_use_after_close_raises(request, session, x, y, closing):
    run = session.make_callable(y, [x])
    for _ in range(2):
        request.getfixturevalue(closing).close()
    assert session.closed
    uses = [lambda: run([1]), lambda: session.run(y, {x: [1]}), lambda: session.run(x)]
    for use in (*uses, session.list_devices):
        with pytest.raises(errors.ClosedError, match="the session is closed"):
            use()


@pytest.mark.parametrize("threads", [None, -1, 1])
@pytest.mark.parametrize("loop", ["loop.pb", "spin.pb"])
def test_a_timeout_cancels_a_run_that_waits_or_spins(graph, never, loop, threads):
    graph.import_graph_def(support.FIXTURES / "tf" / loop)
    session = tfpkg.Session(graph, inter_op_threads=threads)
    for fetch, feeds in ((never, {}), ("count:0", {"n": 2**31 - 1})):
        with pytest.raises(errors.DeadlineExceededError):
            session.run(fetch, feeds, timeout=0.05)


# Holds a pool thread back at the point where it has handed an op to a queue and is still inside.
SLOW_QUEUE = """
#define _GNU_SOURCE
#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>
#define FLUSH "_ZN10tensorflow9QueueBase13FlushUnlockedEv"
void flush(void *queue) __asm__(FLUSH);
void flush(void *queue) {
    if (syscall(SYS_gettid) != getpid()) write(1, "held ", 5), usleep(600000);
    void *library = dlopen("libtensorflow_cc.so.2", RTLD_LAZY | RTLD_NOLOAD);
    ((void (*)(void *))dlsym(library, FLUSH))(queue);
}
"""


@pytest.mark.linux_only
def test_a_session_outlives_the_threads_that_a_timeout_left_in_its_queue(compile_library):
    code = """
        import sys, time, tfpkg
        from tfpkg.tf._running import native_session

        with tfpkg.Session(tfpkg.Graph.load(sys.argv[1])) as session:
            try:
                session.run("count:0", {"n": 2**31 - 1}, timeout=0.3)
            except tfpkg.errors.DeadlineExceededError:
                print("timed out", end=" ", flush=True)
        time.sleep(0.7)
        print(len(native_session._waiting), end=" ")
        time.monotonic = lambda now=time.monotonic: now() + native_session.GRACE_SECONDS
        tfpkg.Session(tfpkg.Graph()).close()
        print(len(native_session._waiting))
    """
    slow = compile_library("slow.so", SLOW_QUEUE, "-ldl")
    # A sanitizer's runtime must stay first.
    env = {"LD_PRELOAD": f"{os.environ.get('LD_PRELOAD', '')} {slow}", "MALLOC_PERTURB_": 165}
    result = support.run_python(code, support.FIXTURES / "tf" / "loop.pb", env=env)
    assert result.stdout.split() == ["held", "timed", "out", "1", "0"]


@pytest.mark.parametrize("timeout", [0, -1, float("nan"), "1"])
def test_a_timeout_that_would_mean_none_is_refused(session, never, timeout):
    with pytest.raises(errors.InvalidArgumentError, match="seconds above 0"):
        session.run(never, timeout=timeout)


def test_step_statistics_time_each_op(session, x, y):
    result, stats = session.run(y, {x: [1]}, step_stats=True)
    nodes = {node.node_name: node for device in stats.dev_stats for node in device.node_stats}
    assert result == 3
    assert nodes["y"].all_start_micros > 0


def test_the_cpu_is_among_the_devices(session):
    device = session.list_devices()[0]
    assert (device.name, device.type) == ("/job:localhost/replica:0/task:0/device:CPU:0", "CPU")
    assert device.memory_bytes > 0


def test_soft_placement_is_the_default(graph, ops):
    with ops.device("/device:GPU:7"):
        pinned = ops.neg(1.0)
    assert tfpkg.Session(graph, gpu_memory_growth=True).run(pinned) == -1
    assert tfpkg.Session(graph, config=b"", soft_placement=True).run(pinned) == -1
    for options in ({"soft_placement": False}, {"config": b""}):
        with pytest.raises(errors.InvalidArgumentError, match="Cannot assign a device"):
            tfpkg.Session(graph, **options).run(pinned)


def test_a_config_is_taken_serialized_or_not(graph, never):
    config = ConfigProto(device_count={"CPU": 3, "GPU": 0}, operation_timeout_in_ms=20)
    for given in (config, config.SerializeToString()):
        session = tfpkg.Session(graph, config=given, inter_op_threads=-1)
        assert len(session.list_devices()) == 3
        with pytest.raises(errors.DeadlineExceededError):
            session.run(never)


def test_run_options_are_taken(session, never):
    with pytest.raises(errors.DeadlineExceededError):
        session.run(never, options=protos.message("tensorflow.RunOptions")(timeout_in_ms=20))


@pytest.mark.parametrize(
    "options",
    [
        {"intra_op_threads": -1},
        {"inter_op_threads": 10**6},
        {"inter_op_threads": 1.5},
        {"config": b"\xff"},
        {"config": {"device_count": 1}},
        {"config": ConfigProto(intra_op_parallelism_threads=-4)},
        {"config": ConfigProto(session_inter_op_thread_pool=[{"num_threads": -4}])},
        {"target": "localhost:2222"},
    ],
)
def test_bad_options_are_refused(graph, options):
    with pytest.raises(errors.Error, match=r"threads|config|grpc://"):
        tfpkg.Session(graph, **options)


def start_server():
    import sys

    import tensorflow as tf

    sys.server = tf.distribute.Server({"worker": ["localhost:0"]})  # It must outlive the call.
    return sys.server.target


def test_a_server_holds_state_for_its_sessions_which_close_even_once_it_is_gone(oracle, graph, ops):
    target = oracle.call(start_server)
    words, x = ops.variable_v2([2], "string"), ops.placeholder("string")
    with tfpkg.Session(graph, target=target) as session:
        assert session.list_devices()[0].name.startswith("/job:worker/")
        session.run(ops.assign(words, x), {x: ["a", "b" * 99]})
    with tfpkg.Session(graph, target=target, inter_op_threads=-1) as session:
        assert session.run(words).tolist() == [b"a", b"b" * 99]
        oracle.close()  # Its next call starts another process.
        with pytest.raises((errors.DeadlineExceededError, errors.UnavailableError)):
            session.run(words, timeout=0.2)


def test_a_server_that_is_not_there_raises(graph):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        target = f"grpc://127.0.0.1:{unused.getsockname()[1]}"
        with pytest.raises(errors.UnavailableError, match=r"no TensorFlow server .* 0\.2 seconds"):
            tfpkg.Session(graph, target=target, config=ConfigProto(operation_timeout_in_ms=200))

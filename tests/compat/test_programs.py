"""The usual ways to run a model, on the stand-in and on Google's packages."""

import numpy as np
import pytest

import support

EXAMPLES = support.ROOT / "examples"
DIGIT = np.load(EXAMPLES / "digit.npy")
LOOP = str(support.FIXTURES / "tf" / "loop.pb")


def test_lite_takes_tensors(on_both):
    def program(path, digit):
        import tensorflow as tf

        interpreter = tf.lite.Interpreter(model_path=path, num_threads=2)
        interpreter.allocate_tensors()
        (given,), (wanted,) = interpreter.get_input_details(), interpreter.get_output_details()
        image = tf.cast(tf.constant(digit[0] * 2.0, tf.float64) / 2, given["dtype"])[tf.newaxis]
        interpreter.set_tensor(given["index"], image)
        interpreter.invoke()
        by_name = interpreter.get_signature_runner()(image=image)
        return interpreter.get_tensor(wanted["index"]), by_name

    assert on_both(program, str(EXAMPLES / "digits.tflite"), DIGIT)[0].argmax() == 7


def test_a_frozen_graph_runs_in_a_session(on_both):
    def program(path):
        import collections

        import tensorflow.compat.v1 as tf
        from tensorflow.python.platform import gfile

        graph_def = tf.GraphDef()
        with gfile.FastGFile(path, "rb") as file:
            graph_def.ParseFromString(file.read())
        config = tf.ConfigProto(gpu_options=tf.GPUOptions(allow_growth=True))
        config.graph_options.optimizer_options.global_jit_level = tf.OptimizerOptions.OFF
        with tf.Graph().as_default() as graph, tf.device("/cpu:0"):
            x, node = tf.import_graph_def(graph_def, return_elements=["x:0", "count"])
            start = [tf.global_variables_initializer(), tf.tables_initializer()]
        graph.finalize()
        y, feeds = (
            graph.get_tensor_by_name("import/doubled:0"),
            {x: np.float64(3), "import/n:0": 2.9},
        )
        pair = collections.namedtuple("pair", "tensor operation")
        with tf.Session(graph=graph, config=config) as session:
            found = session.run({"a": [y, ("import/count:0",)], "b": pair(y, node)}, feeds)
            return (
                found["a"],
                [*found["b"]._asdict().items()],
                session.run(start),
                y.eval(feeds),
                node.run({(x, "import/n:0"): (1, 1)}),
                session.make_callable(y, [x, "import/n:0"])(1, 4),
                tf.get_default_session() is session and tf.get_default_graph() is session.graph,
                sorted(op.name for op in graph.get_operations() if op.name.startswith("import")),
                sorted(
                    node.op for node in session.graph_def.node if node.name.startswith("import")
                ),
                [repr(x), repr(node), x.op.type, x.dtype.name, x.shape.as_list()],
                [node.outputs[0] is node.values()[0], node.inputs[0].consumers() == [node]],
            )

    assert on_both(program, LOOP)[0] == [12, (2,)]


def test_names_are_given_out_as_in_tensorflow(on_both):
    def program():
        import tensorflow as tf

        with tf.Graph().as_default() as graph:
            tf.negative(tf.compat.v1.placeholder(tf.int32, name="x"), name="y")
        graph_def = graph.as_graph_def()
        graph_def.node[-1].attr["_class"].list.s.append(b"loc:@x")
        with tf.Graph().as_default():
            made = [
                tf.import_graph_def(graph_def, name=name, return_elements=["x:0", "y:0"])
                for name in (None, None, "", "", "net")
            ]
            with tf.name_scope("outer"):
                made += [tf.import_graph_def(graph_def, None, ["x:0", "y:0"], "net")]
                made += [tf.import_graph_def(graph_def, None, ["x:0", "y:0"], "")]
                named = [str(tf.add(made[0][0], 1, name="sum")) for _ in range(2)]
            named += [tf.compat.v1.placeholder("float32").name, tf.constant(1, name="one").name]
            session = tf.compat.v1.Session()
            results = [session.run(y, {x: value}) for value, (x, y) in enumerate(made)]
        return [y.name for _, y in made], named, results

    assert on_both(program)[2] == [0, -1, -2, -3, -4, -5, -6]


def test_an_input_map_joins_a_graph_to_its_preprocessing(on_both):
    def program(path):
        import tensorflow.compat.v1 as tf

        graph_def = tf.GraphDef.FromString(tf.gfile.Open(path, "rb").read())
        session = tf.InteractiveSession(graph=tf.Graph())
        pixels = tf.placeholder(tf.uint8, [None])
        inputs = {"x:0": tf.reduce_sum(tf.cast(pixels, tf.float32)), "n": tf.constant(3)}
        wanted = ["doubled:0", "n:0", "n"]
        y, n, node = tf.import_graph_def(graph_def, input_map=inputs, return_elements=wanted)
        result = y.eval({pixels: [1, 2]}), n is inputs["n"], node.name
        session.close()
        return result, tf.executing_eagerly()

    assert on_both(program, LOOP) == ((24, True, "import/n"), True)


def test_a_frozen_graph_runs_as_a_function(on_both):
    def program(path):
        import tensorflow as tf
        from tensorflow.core.framework import graph_pb2

        graph_def = graph_pb2.GraphDef.FromString(tf.io.read_file(path).numpy())
        wrapped = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(graph_def, name=""), [])
        element = wrapped.graph.as_graph_element
        count = wrapped.prune(element("n:0"), tf.nest.map_structure(element, {"c": ["count:0"]}))
        twice = tf.compat.v1.wrap_function(
            lambda x, by: (x * by)[x != 1], [tf.TensorSpec([None]), 2]
        )
        return (
            count(tf.constant(3))["c"][0].numpy(),
            wrapped.prune(["n:0"], "count:0")(n=tf.constant(2)).numpy(),
            [[tensor.name for tensor in side] for side in (count.inputs, count.outputs)],
            twice(tf.constant([1.0, 3.0])).numpy(),
        )

    assert on_both(program, str(support.FIXTURES / "tf" / "spin.pb"))[:2] == (3, 2)


def test_mistakes_are_caught_by_the_same_except_clauses(on_both):
    def program(path):
        import tensorflow.compat.v1 as tf

        with tf.Graph().as_default() as graph:
            tf.import_graph_def(tf.GraphDef.FromString(tf.gfile.Open(path, "rb").read()), name="")
        session, closed = tf.Session(graph=graph), tf.Session(graph=graph)
        closed.close()
        graph.finalize()
        x, caught = graph.get_tensor_by_name("x:0"), []

        def grow():
            with graph.as_default():
                return x + 1

        for kind, mistake in [
            (KeyError, lambda: graph.get_tensor_by_name("absent:0")),
            (KeyError, lambda: graph.get_tensor_by_name("x:1")),
            (KeyError, lambda: graph.get_operation_by_name("absent")),
            (ValueError, lambda: graph.get_tensor_by_name("x")),
            (ValueError, lambda: graph.get_operation_by_name("x:0")),
            (ValueError, lambda: session.run("absent:0")),
            (ValueError, lambda: session.run(x, {x: [1, 2]})),
            (ValueError, lambda: session.run(x, {x: "text"})),
            (ValueError, lambda: x.eval()),
            (TypeError, lambda: session.run(None)),
            (TypeError, lambda: bool(x)),
            (TypeError, lambda: tf.import_graph_def(b"bytes")),
            (AttributeError, lambda: x.numpy()),
            (RuntimeError, grow),
            (RuntimeError, lambda: closed.run(x, {x: 1})),
            (tf.errors.InvalidArgumentError, lambda: session.run("doubled:0")),
            (tf.errors.NotFoundError, lambda: tf.gfile.GFile("absent").read()),
            (tf.errors.OpError, lambda: tf.io.gfile.listdir("absent")),
            (OSError, lambda: tf.saved_model.load_v2("absent")),
        ]:
            try:
                caught.append(mistake())
            except kind:
                caught.append(True)
        return caught

    assert on_both(program, LOOP) == [True] * 19


def test_files(on_both, tmp_path):
    def program(root):
        import csv
        import shutil

        import tensorflow as tf

        gfile, folder = tf.io.gfile, f"{root}/a/b"
        path = f"{folder}/labels.csv"
        gfile.makedirs(folder)
        with gfile.GFile(path, "w") as file:
            file.write("1,é\r\n")
            file.write(b"2,b\n3,c")
        tf.io.write_file(f"{folder}/other", "text")
        with gfile.GFile(path) as file:
            read = [file.size(), file.readline(), file.tell(), file.read(2), file.readlines()]
            file.seek(0)
            read += list(csv.reader(file))
        found = (
            gfile.GFile(f"{folder}/other", "rb").read(),
            [gfile.exists(path), gfile.isdir(path), gfile.exists(path + "x"), gfile.exists("")],
            sorted(gfile.listdir(folder)),
            gfile.glob(f"{folder}/*.csv"),
        )
        shutil.rmtree(folder)
        return read, found

    assert on_both(program, str(tmp_path))[0][1] == "1,é\n"


def test_a_signature(on_both):
    def program(path, digit):
        import tensorflow as tf

        model = tf.saved_model.load(path, tags=[tf.saved_model.SERVING])
        infer = model.signatures[tf.saved_model.DEFAULT_SERVING_SIGNATURE_DEF_KEY]
        keyword = infer.inputs[0].name.split(":")[0]
        results = [
            infer(tf.constant(digit)),
            infer(**{keyword: digit}),
            infer(image=digit.tolist()),
        ]
        refused = []
        for mistake in (infer, lambda: infer(other=digit), lambda: infer(digit, digit)):
            try:
                mistake()
            except TypeError:
                refused.append(True)
        return (
            [{key: value.numpy() for key, value in result.items()} for result in results],
            sorted(model.signatures),
            str(infer.structured_input_signature),
            str(infer.structured_outputs),
            str((infer.output_shapes, infer.output_dtypes)),
            (infer.inputs[0].shape.as_list(), infer.outputs[0].dtype.name, refused),
        )

    results = on_both(program, str(EXAMPLES / "digits_saved_model"), DIGIT)
    assert results[0][0]["probabilities"].argmax() == 7


def test_a_saved_model_loads_into_a_session_with_its_assets(on_both):
    def program(path):
        import tensorflow.compat.v1 as tf

        with tf.Session(graph=tf.Graph()) as session:
            tags = [tf.saved_model.tag_constants.SERVING]
            signatures = tf.saved_model.loader.load(session, tags, path).signature_def
            look_up, add = signatures["look_up"], signatures["add"]
            return (
                session.run(look_up.outputs["ids"].name, {look_up.inputs["words"].name: ["two"]}),
                session.run(add.outputs["total"].name, {add.inputs["amount"].name: 1}),
            )

    assert on_both(program, str(support.FIXTURES / "tf" / "words")) == ([2], 11)


def test_a_checkpoint_is_restored(on_both, oracle, tmp_path):
    def save(folder):
        import tensorflow.compat.v1 as tf

        with tf.Session(graph=tf.Graph()) as session:
            scale = tf.Variable(2.0)
            tf.add_to_collection("ends", x := tf.placeholder(tf.float32))
            tf.add_to_collection("ends", x * scale)
            session.run(scale.assign(5.0))
            tf.train.Saver(save_relative_paths=True).save(session, f"{folder}/modèle", 7)

    def program(folder, scope):
        import tensorflow.compat.v1 as tf

        with tf.Session(graph=tf.Graph()) as session:
            prefix = tf.train.latest_checkpoint(folder)
            saver = tf.train.import_meta_graph(f"{prefix}.meta", True, scope)
            x, y = tf.get_collection("ends")
            session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
            first = session.run(y, {x: 1})
            saver.restore(session, prefix)
            return first, session.run(y, {x: 1}), prefix, tf.train.latest_checkpoint(prefix)

    oracle.call(save, str(tmp_path))
    for scope in (None, "net"):
        assert on_both(program, str(tmp_path), scope)[:2] == (2, 5)


@pytest.mark.parametrize("name", ["java_half_plus_two", "serving_half_plus_two_tf2"])
def test_public_saved_models_run_both_ways(on_both, shared_models, name):
    def program(path):
        import tensorflow as tf

        feature = tf.train.Feature(float_list=tf.train.FloatList(value=[4]))
        example = tf.train.Example(features={"feature": {"x": feature}}).SerializeToString()
        eager = tf.saved_model.load(path).signatures["regress_x_to_y"](tf.constant([example]))
        with tf.compat.v1.Session(graph=tf.Graph()) as session:
            meta_graph = tf.compat.v1.saved_model.load(session, ["serve"], path)
            signature = meta_graph.signature_def["regress_x_to_y"]
            feeds = {signature.inputs["inputs"].name: [example]}
            return eager["outputs"].numpy(), session.run(signature.outputs["outputs"].name, feeds)

    assert on_both(program, str(shared_models / "saved_models" / name)) == (4, 4)


def test_a_saved_object_has_its_functions_variables_and_assets(on_both, oracle, tmp_path):
    def save(folder):
        import collections

        import tensorflow as tf

        pair = collections.namedtuple("pair", "low high")
        with tf.io.gfile.GFile(f"{folder}/labels.txt", "w") as file:
            file.write("cat\ndog")
        root, inner = tf.Module(), tf.Module()
        root.scale = tf.Variable(2.0, name="scale")
        root.labels = tf.saved_model.Asset(file.name)
        root.parts, root.by_name = [tf.Variable(1), inner], {"inner": inner}
        inner.__call__ = tf.function(lambda x: pair(x - 1, x + 1), [tf.TensorSpec(None)])
        root.label_path = tf.function(lambda: root.labels.asset_path, [])

        @tf.function
        def call(x, training=False):
            return {"y": tf.cast(x, tf.float32) * root.scale + int(training), "more": (x, [None])}

        root.__call__ = call
        for dtype, training in [(tf.float32, False), (tf.float32, True), (tf.int64, False)]:
            call.get_concrete_function(tf.TensorSpec([None], dtype), training)
        tf.saved_model.save(root, f"{folder}/model")

    def program(folder):
        import tensorflow as tf

        model = tf.saved_model.load(f"{folder}/model")
        x, before = tf.constant([1.0, 2.0]), tf.identity(model.scale)
        results = [model(x), model(x.numpy(), training=True), model(np.arange(2)), model(x=[3.0])]
        model.scale.assign(5)
        results += [model(x)["y"], before, model.scale * x, model.scale.read_value()]
        results += [model.parts[0], model.parts[1](x).high, model.by_name["inner"](1.0).low]
        results += map(tf.io.read_file, [model.label_path(), model.labels.asset_path])
        try:
            model(tf.constant("text"))
        except ValueError:
            results.append(None)
        return (
            tf.nest.map_structure(
                lambda tensor: tensor if tensor is None else tensor.numpy(), results
            ),
            [
                callable(model),
                hasattr(model, "predict"),
                sorted(model.signatures),
                model.scale.name,
            ],
        )

    oracle.call(save, str(tmp_path))
    results, _ = on_both(program, str(tmp_path))
    assert (results[0]["y"].tolist(), results[4].tolist(), results[5]) == ([2, 4], [5, 10], 2)
    assert results[-2:] == [b"cat\ndog", None]


def test_an_exported_keras_model_has_its_endpoint(on_both):
    def program(path, digit):
        import tensorflow as tf

        model = tf.saved_model.load(path)
        return model.serving_default(digit)["probabilities"].numpy()

    assert on_both(program, str(EXAMPLES / "digits_saved_model"), DIGIT).argmax() == 7


def test_a_tensorflow_1_saved_model_is_pruned(on_both, shared_models):
    def program(path):
        import tensorflow as tf

        model = tf.saved_model.load(path)
        infer = model.signatures["serving_default"]
        halve = model.prune(infer.inputs[0].name, model.graph.get_tensor_by_name("Mul:0"))
        return infer(x=tf.constant([[4.0]]))["y"].numpy(), halve(tf.constant([[4.0]])).numpy()

    assert on_both(program, str(shared_models / "saved_models" / "java_half_plus_two")) == (4, 2)


def test_signatures_keep_the_order_in_which_they_were_saved(on_both, oracle, tmp_path):
    def save(path):
        import tensorflow as tf

        function = tf.function(lambda x: {"y": x}, input_signature=[tf.TensorSpec([1])])
        tf.saved_model.save(tf.Module(), path, dict.fromkeys(["m", "z", "a"], function))

    def program(path):
        import tensorflow as tf

        return list(tf.saved_model.load(path).signatures)

    oracle.call(save, str(tmp_path))
    assert on_both(program, str(tmp_path)) == ["m", "z", "a"]

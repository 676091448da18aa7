"""Random programs of TensorList ops give what TensorFlow gives, or fail where it fails."""

from numpy.testing import assert_array_equal

import support
import tfpkg
from tfpkg import errors


def programs(fixtures, count):
    """Each program as a Lite model, with what eager TensorFlow gives; None where it raises."""
    import inspect
    import random
    import runpy

    import numpy as np
    import tensorflow as tf

    maker = runpy.run_path(f"{fixtures}/scripts/make_lite.py")
    types = maker["Type"]
    pick = random.Random(0).choice
    # Each argument: a list (L), element shape (s), size or index (n), indices (i, j), lengths (l),
    # element (e) or rows (r). Then the results: lists (L), values (t), int32 (n) or int64 (l).
    creating = {
        "EmptyTensorList": ("element_shape:s max_num_elements:n", "L"),
        "TensorListReserve": ("element_shape:s num_elements:n", "L"),
        "TensorListFromTensor": ("tensor:r element_shape:s", "L"),
        "TensorListScatter": ("tensor:r indices:i element_shape:s", "L"),
        "TensorListScatterV2": ("tensor:r indices:i element_shape:s num_elements:n", "L"),
    }
    using = {
        "TensorListSetItem": ("input_handle:L index:n item:e", "L"),
        "TensorListPushBack": ("input_handle:L tensor:e", "L"),
        "TensorListPopBack": ("input_handle:L element_shape:s", "Lt"),
        "TensorListResize": ("input_handle:L size:n", "L"),
        "TensorListScatterIntoExistingList": ("input_handle:L tensor:r indices:j", "L"),
        "TensorListGetItem": ("input_handle:L index:n element_shape:s", "t"),
        "TensorListStack": ("input_handle:L element_shape:s", "t"),
        "TensorListGather": ("input_handle:L indices:i element_shape:s", "t"),
        "TensorListConcatV2": ("input_handle:L element_shape:s leading_dims:l", "tl"),
        "TensorListLength": ("input_handle:L", "n"),
    }

    def argument(kind, dtype):
        if kind in "er":
            values = np.array([pick(range(99)) for _ in range(12)]).reshape(2, 2, 3).astype(dtype)
            return values if kind == "r" else values[0, : pick([2, 2, 2, 2, 1])]
        if kind == "l":
            return np.int64([2] * pick([0, 9]))
        if kind == "j":  # Where this op leaves a gap, TensorFlow fills it with a wrong tensor.
            return np.int32([1, 0])
        choices = {"s": [-1, [2, 3], [-1, 3], [2, -1]], "n": [0, 1, 1, 2, 3], "i": [[1, 0], [0, 2]]}
        return np.int32(pick(choices[kind]))

    def program():
        assembly, lists, outputs, expected = maker["Assembly"](), [], [], []
        dtype = np.dtype(pick(["float32", "int64", "uint8"]))
        for _ in range(12):
            name = pick([*(using if len(lists) > 1 else creating)])
            parameters, results = (creating | using)[name]
            function, inputs, arguments = getattr(tf.raw_ops, name), [], {}
            if "element_dtype" in inspect.signature(function).parameters:
                arguments["element_dtype"] = dtype
            for key, kind in (parameter.split(":") for parameter in parameters.split()):
                if kind == "L":
                    index, arguments[key] = pick(lists)
                else:
                    arguments[key] = value = np.asarray(argument(kind, dtype))
                    index = assembly.constant(key, value, getattr(types, value.dtype.name.upper()))
                inputs.append(index)
            try:
                values = tf.nest.flatten(function(**arguments))
            except tf.errors.OpError:
                # Unlike ours, their PopBack cannot learn an unset element's shape from the others.
                if pick(range(12)) or name == "TensorListPopBack":
                    continue
                values = None
            names = {"L": "VARIANT", "t": dtype.name.upper(), "n": "INT32", "l": "INT64"}
            indices = [assembly.tensor(None, [], getattr(types, names[kind])) for kind in results]
            assembly.op(f"Flex{name}", inputs, indices)
            if values is None:
                return assembly.finish([], outputs), None
            for kind, index, value in zip(results, indices, values, strict=True):
                if kind == "L":
                    lists.append((index, value))
                else:
                    outputs.append(index)
                    expected.append(np.asarray(value))
        return assembly.finish([], outputs), expected

    return [program() for _ in range(count)]


def test_random_programs(oracle):
    cases = oracle.call(programs, str(support.FIXTURES), 120)
    assert 10 < sum(expected is not None for _, expected in cases) < 110
    for number, (content, expected) in enumerate(cases):
        with tfpkg.load(content, xnnpack=False) as model:
            try:
                outputs = list(model().values())
            except errors.InternalError as error:
                assert expected is None, f"program {number}: {error}"
                continue
        assert expected is not None, f"TensorFlow refuses program {number}"
        for got, want in zip(outputs, expected, strict=True):
            assert_array_equal(got, want, strict=True, err_msg=f"program {number}")

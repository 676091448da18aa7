"""The base class of Keras's models. It predicts, and does not train."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from keras.src import tree
from keras.src.backend import common
from keras.src.callbacks import CallbackList
from keras.src.trainers import trainer
from keras.src.trainers.data_adapters.data_adapter_utils import unpack_x_y_sample_weight
from keras.src.trainers.epoch_iterator import EpochIterator

import tfpkg.tf
from tfpkg._keras.backend import tracing
from tfpkg._tensors import config, graphs, tensors
from tfpkg._tensors.control_flow import refilled, tensors_in
from tfpkg._tensors.execution import add
from tfpkg.errors import UnimplementedError


class Trainer(trainer.BaseTrainer):
    def predict_step(self, data: Any) -> Any:
        x, _, _ = unpack_x_y_sample_weight(data)
        return self(x, training=False) if self._call_has_training_arg else self(x)

    def make_predict_function(self, force: bool = False) -> None:
        if force or vars(self).get("predict_function") is None:  # `compile` clears it.
            self.predict_function = _Recording(self.predict_step)

    def predict_on_batch(self, x: Any) -> Any:
        self.make_predict_function()
        step = self.predict_step if self.run_eagerly else self.predict_function
        return tree.map_structure(np.array, step((x,)))

    def predict(
        self,
        x: Any,
        batch_size: Any = None,
        verbose: Any = "auto",
        steps: Any = None,
        callbacks: Any = None,
        *,
        workers: Any = None,  # These three are Keras 2's, and only told it how to read ahead.
        max_queue_size: Any = None,
        use_multiprocessing: Any = None,
    ) -> Any:
        if isinstance(x, list) and all(isinstance(leaf, int | float) for leaf in tree.flatten(x)):
            x = np.array(x)  # Keras 2 took rows as lists.
        batches, results = EpochIterator(x=x, batch_size=batch_size, steps_per_epoch=steps), []
        progress = {"verbose": verbose, "epochs": 1, "steps": batches.num_batches}
        callbacks = CallbackList(callbacks, add_progbar=verbose != 0, model=self, **progress)
        self.stop_predicting = False
        callbacks.on_predict_begin()
        for step, _, (batch,) in batches:
            callbacks.on_predict_batch_begin(step)
            results.append(self.predict_on_batch(unpack_x_y_sample_weight(batch)[0]))
            callbacks.on_predict_batch_end(step, {"outputs": results[-1]})
            if self.stop_predicting:
                break
        callbacks.on_predict_end()
        return tree.map_structure(lambda *parts: np.concatenate(parts), *results)

    def to_tfpkg_graph(self) -> bytes:
        """What `tfpkg.load` and `tfpkg.convert` take of a model."""
        return tracing.serialized(self)

    def fit(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise UnimplementedError("tfpkg only runs models; train and evaluate on another backend")

    evaluate = train_on_batch = test_on_batch = fit


class _Reads(common.StatelessScope):
    """Notes the variables that a call reads, since the graph holds their values as constants."""

    def __init__(self) -> None:
        super().__init__()
        self.values: dict[int, tuple[Any, Any]] = {}
        self.assignments = tensors.Variable.assignments

    def get_current_value(self, variable: Any) -> Any:
        self.values[id(variable)] = variable, variable._value
        return super().get_current_value(variable)

    def are_current(self) -> bool:
        same = all(variable._value is value for variable, value in self.values.values())
        return same and self.assignments == tensors.Variable.assignments


class _Recording:
    """Calls a function of batches as a graph, which is what makes `predict` fast.

    As in TensorFlow, a size that has varied is left open.
    """

    def __init__(self, function: Callable[[Any], Any]) -> None:
        self._function = function
        self._graphs: dict[Any, tuple[Any, Any, Any]] = {}

    def __call__(self, data: Any) -> Any:
        leaves = tensors_in(data)
        key = repr(refilled(data, [(x.dtype, x.ndim) for x in leaves]))
        shapes = [[None, *x.shape[1:]][: x.ndim] for x in leaves]
        known, reads, run = self._graphs.get(key, (shapes, None, None))
        shapes = [[a if a == b else None for a, b in sizes] for sizes in map(zip, shapes, known)]
        if reads is None or (run and not (shapes == known and reads.are_current())):
            run = self._record(data, list(zip(leaves, shapes, strict=True)), reads := _Reads())
            self._graphs[key] = shapes, reads, run
        if run and reads.are_current():  # It is not if the call has only now made its weights.
            return run(*(x._array for x in leaves))
        return self._function(refilled(data, leaves))

    def _record(self, data: Any, inputs: list[tuple[Any, Any]], reads: _Reads) -> Any:
        """None for a call that assigns to variables or needs values, and so runs op by op."""
        with graphs.tracing() as graph:
            feeds = [add(graph, "placeholder", x.dtype.name, shape=shape) for x, shape in inputs]
            try:
                with reads:
                    results = self._function(refilled(data, feeds))
                fetches = [*map(graph._output, tensors_in(results))]
            except Exception:  # If the fault is the model's, it will show again op by op.
                return None
        if reads.state_mapping:
            return None
        session = tfpkg.tf.Session(graph._native, **config.for_session())
        run = session.make_callable(fetches, [feed._native for feed in feeds])
        return lambda *arrays: refilled(results, run(*arrays))

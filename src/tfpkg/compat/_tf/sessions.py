"""`tf.compat.v1.Session`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Self

import numpy as np

import tfpkg.tf
from tfpkg._tensors import graphs, nest
from tfpkg._tensors.config import for_session
from tfpkg._tensors.graphs import Graph, SymbolicTensor
from tfpkg._tensors.missing import Partial, explain
from tfpkg.errors import InvalidArgumentError, UnimplementedError
from tfpkg.tf._session import flatten_feeds


class Session(Partial):
    """A `tfpkg.Session`. Within its `with` block, it and its graph are the defaults."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        self.graph = graphs.get_default_graph() if graph is None else graph
        self._native = tfpkg.tf.Session(self.graph._native, target=target, **for_session(config))
        self._blocks = ExitStack()

    @property
    def graph_def(self) -> Any:
        """The graph as a GraphDef message."""
        return self.graph.as_graph_def()

    def run(
        self,
        fetches: Any,
        feed_dict: Mapping[Any, Any] | None = None,
        options: Any = None,
        run_metadata: Any = None,
    ) -> Any:
        """Compute `fetches`. As in TensorFlow, a feed is cast to its type, whatever that loses."""
        if run_metadata is not None:
            raise UnimplementedError(explain("Session.run(run_metadata=)"))
        feeds = dict(map(self._feed, *flatten_feeds(feed_dict or {})))
        element = self.graph.as_graph_element
        wanted = nest.map_structure(lambda fetch: element(fetch)._native, fetches)
        results = self._native.run(wanted, feeds, options=options)
        return nest.map_structure(lambda a: a if a is None or a.ndim else a[()], results)

    def make_callable(self, fetches: Any, feed_list: Any = None) -> Callable[..., Any]:
        """A function that takes a value for each of `feed_list`, and returns what `run` would."""
        return lambda *values: self.run(fetches, {tuple(feed_list or ()): values})

    def as_default(self) -> AbstractContextManager[Self]:
        """Within the `with` block, `eval` and `Operation.run` use this session."""
        return graphs.entered(graphs.defaults.sessions, self)

    def close(self) -> None:
        """Free the session's state. It may be called again."""
        self._native.close()

    def __enter__(self) -> Self:
        self._blocks.enter_context(self.graph.as_default())
        return self._blocks.enter_context(self.as_default())

    def __exit__(self, *exception: object) -> None:
        self._blocks.close()
        self.close()

    def _feed(self, key: Any, value: Any) -> tuple[tfpkg.tf.Output, Any]:
        if not isinstance(tensor := self.graph.as_graph_element(key), SymbolicTensor):
            raise InvalidArgumentError(f"{tensor.name!r} is an operation; feed '{tensor.name}:0'")
        try:
            return tensor._native, np.asarray(value, tensor.dtype.as_numpy_dtype)
        except (TypeError, ValueError, OverflowError) as error:
            raise InvalidArgumentError(f"cannot feed {tensor.name!r}: {error}") from None


class InteractiveSession(Session):
    """A session that is the default until it is closed, as is its graph if it was given one."""

    def __init__(self, target: str = "", graph: Graph | None = None, config: Any = None) -> None:
        super().__init__(target, graph, config)
        if graph is not None:
            self._blocks.enter_context(graph.as_default())
        self._blocks.enter_context(self.as_default())

    def close(self) -> None:
        """Stop being the default, and free the session's state."""
        self._blocks.close()
        super().close()

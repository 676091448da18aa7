"""XNNPACK, and the packed weights that several interpreters of one model can share."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from tfpkg._native.extension import ffi, lib
from tfpkg._native.libraries import Api
from tfpkg._native.lifecycle import Handle
from tfpkg.errors import FailedPreconditionError

_CACHE = "TfLiteXNNPackDelegateWeightsCache"
_CACHE_FUNCTIONS = (f"{_CACHE}Create", f"{_CACHE}FinalizeSoft", f"{_CACHE}Delete")


class SharedWeights:
    """One copy of a model's packed weights.

    The first interpreter fills it, and `seal` must follow before any interpreter runs. Each later
    interpreter finds its weights there by their content.
    """

    def __init__(self, api: Api) -> None:
        self._api = api
        self.handle = Handle(
            api.TfLiteXNNPackDelegateWeightsCacheCreate(),
            api.TfLiteXNNPackDelegateWeightsCacheDelete,
            "the shared weights",
            fork_error="a thread that the fork left behind may hold the cache's lock",
        )

    def seal(self) -> bool:
        """End the filling, and tell whether the weights are fit for use."""
        with self.handle as cache:
            return bool(self._api.TfLiteXNNPackDelegateWeightsCacheFinalizeSoft(cache))


def is_offered(api: Api) -> bool:
    """Whether the library lets us apply XNNPACK."""
    return all(
        map(api.has, ("TfLiteXNNPackDelegateCreate", "TfLiteInterpreterModifyGraphWithDelegate"))
    )


def can_share_weights(api: Api) -> bool:
    """Whether the library has XNNPACK's cache of weights."""
    return is_offered(api) and all(map(api.has, _CACHE_FUNCTIONS))


def create(threads: int, weights: SharedWeights | None) -> Any:
    """A new XNNPACK delegate, or NULL on a processor that XNNPACK does not support."""
    if weights is not None:
        with suppress(FailedPreconditionError), weights.handle as cache:
            return lib.tfpkg_create_xnnpack(threads, cache)
    return lib.tfpkg_create_xnnpack(threads, ffi.NULL)

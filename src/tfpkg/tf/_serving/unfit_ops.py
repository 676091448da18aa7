"""Replace the ops that a CPU does not run, or runs wrongly, as they are written."""

from __future__ import annotations

from typing import Any

from tfpkg.tf._capi import registry
from tfpkg.tf._loading.programs import Program

_WITH_LAYOUT = ("Conv", "Depth", "MaxPool", "AvgPool", "SpaceToDepth")


def repair(program: Program) -> None:
    """Put the channels last, make cuDNN's recurrent ops loops, and take fused pads apart."""
    if not program.on_cluster and any(map(_is_unfit, registry.nodes(program.graph_def))):
        from tfpkg.tf._rewriting import bodies, channels_first, cudnn, fused_pads

        rules = channels_first.RULES | cudnn.RULES | fused_pads.RULES
        bodies.apply(program.graph_def, rules, _is_unfit)
        program.serialized = None


def _is_unfit(node: Any) -> bool:
    if (op := node.op).startswith(_WITH_LAYOUT):
        return "data_format" in node.attr and bool(node.attr["data_format"].s.startswith(b"NC"))
    return bool(op.startswith(("CudnnRNN", "FusedPadConv", "FusedResizeAndPadConv")))

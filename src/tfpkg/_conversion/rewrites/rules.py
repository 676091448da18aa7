"""The tables of rules for Lite. `tf._rewriting.rules` says how to write a rule."""

from tfpkg.tf._rewriting.rules import Flex, Replacement, Rules, Site, Value

__all__ = ["FIRST", "RULES", "Flex", "Replacement", "Site", "Value", "rule", "spread"]

FIRST = Rules()
"""These run over the whole graph first, so `RULES` apply to what they build."""

RULES = Rules()
rule = RULES.add


def spread(value: Value, over: Value) -> Value:
    """`value`, broadcast with another tensor, in a form that hides a constant."""
    result: Value = over.site.maximum(over.site.minimum(over, value), value)
    return result

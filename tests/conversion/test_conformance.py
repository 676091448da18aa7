"""The quick part of the conformance suite, and the proof that the suite misses no op."""

import re

import pytest

import tfpkg
from conversion.conformance import harness, survey
from tfpkg._conversion import rewrites
from tfpkg._conversion.rewrites.rules import FIRST, RULES


def ops_of(name):
    with tfpkg.Graph() as graph:
        harness.build(tfpkg.Ops(graph), name, "open")
        return {operation.type for operation in graph}


@pytest.fixture(scope="module")
def plain():
    """The ops in each case of the commonest type."""
    return {name: ops_of(name) for name in harness.CASES if ":" not in name}


def test_each_op_that_becomes_built_in_has_a_case(plain):
    typed = {re.match(r"\w+", name)[0] for name in harness.CASES}
    assert set(survey.LIST.read_text().split()) - typed.union(*plain.values()) == set()


def test_each_op_with_a_rule_has_a_case(plain):
    typed = {re.match(r"\w+", name)[0] for name in harness.CASES}
    assert {*FIRST, *RULES} - typed.union(*plain.values()) == set()


def test_one_case_of_each_op_conforms(plain):
    firsts = {op: name for name, ops in reversed(plain.items()) for op in ops}
    names = sorted({*firsts.values()})
    assert dict(harness.faults(harness.variants(names, ["open"]), [{}])) == {}


@pytest.mark.slow
def test_a_sample_of_all_types_and_forms_conforms():
    assert dict(harness.faults(harness.variants(harness.CASES)[::23])) == {}


def test_the_suite_finds_what_the_converter_gets_wrong_without_the_rules(monkeypatch):
    monkeypatch.setattr(rewrites, "apply", lambda graph_def, variables: {})
    names = ["Softplus", "Range", "StridedSlice of a row", "NonMaxSuppressionV3 at 0.5", "Relu"]
    data, cases = harness.converted(harness.variants(names, ["open"]))
    failed = [case.variant[0] for case in cases if harness.comparing.differences(data, case, {})]
    assert failed == names[:-1]

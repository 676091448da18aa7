"""The row proof and plan on both engines, over the graphs of fixtures/scripts/make_rows.py."""

import contextlib
import os
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import support
import tfpkg
from tfpkg import errors

FOLDER = Path(os.environ.get("TFPKG_TEST_ROW_GRAPHS", support.FIXTURES / "rows"))
MIXING = """centre_rows scale_all cumsum_rows reverse_rows step_back first_row roll_rows shift_rows
    pick_row pairs gram deal call_rows time_major loop_rows recur_rows hand_over branch settle"""
UNPROVED = "unknown open-by_count"
# A constant has the batch's axis, and so may differ from row to row.
PLACED = "recur 2-append 2-token 2-by_place 2-count_up 2-cut_table"
COUNTING = "open-by_place open-count_up open-cut_table"


@pytest.fixture(
    scope="module", params=["graphs.tflite", pytest.param("graphs", marks=pytest.mark.slow)]
)
def signatures(request):
    support.needs_lite("TfLiteInterpreterGetSignatureRunner")
    with tfpkg.load(FOLDER / request.param) as model:
        yield model.signatures


def rows(count):
    return np.random.default_rng(count).normal(size=(count, 2, 2)).astype(np.float32)


def alone(signature, x, size):
    """What each row gets among copies of itself, which must be the same in each place."""
    results = np.stack([signature(np.stack([row] * size))["y"] for row in x])
    assert_allclose(results, np.repeat(results[:, :1], size, 1), rtol=1e-4, atol=1e-5)
    return results[:, 0]


def assert_same(outputs, expected, key):
    got = outputs["y"]
    assert got.shape == expected.shape, key
    assert_allclose(got, expected, rtol=1e-3, atol=1e-4, err_msg=key)


def of_batch(signatures, *batches):
    return [(key, each) for key, each in signatures.items() if key.split("-")[0] in batches]


def verdict(proof):
    if proof.unmixed:
        return "apart" if proof.apart else "placed"
    return "mixing" if proof.mixer or not (proof.lost or proof.batched) else "unproved"


def test_each_step_is_proved_or_found_to_mix(signatures):
    lists = {"mixing": f"{MIXING} {COUNTING}", "unproved": UNPROVED, "placed": PLACED}
    verdicts = {name: word for word, names in lists.items() for name in names.split()}
    single = [key for key, _ in of_batch(signatures, "open", "long", "2") if key.count("-") == 1]
    expected = {
        key: verdicts.get(key) or verdicts.get(key.split("-")[1], "apart") for key in single
    }
    assert {key: verdict(signatures[key]._endpoint.follow("x")) for key in single} == expected


@pytest.mark.parametrize("count", [1, 3, 4])
def test_accepted_call_gives_each_row_its_own_answer(signatures, count):
    for key, signature in of_batch(signatures, "1", "2"):
        if (size := int(key[0])) == count:
            continue
        try:
            outputs = signature(rows(count))
        except errors.InvalidArgumentError as error:
            assert "use predict()" in str(error), key
            continue
        assert_same(outputs, alone(signature, rows(count), size), key)


@pytest.mark.parametrize("batch_size", [None, 3])
@pytest.mark.parametrize("count", [3, 4])
def test_predict_gives_what_the_declared_batches_give(signatures, count, batch_size):
    x = rows(4)  # With a count of 3, the last row must not matter to the others.
    for key, signature in of_batch(signatures, "1", "2"):
        size = int(key[0])
        if count % size and batch_size and signature._endpoint.follow("x").lost:
            continue  # The caller has vouched for the padding.
        parts = [signature(part)["y"] for part in np.split(x, 4 // size)]
        joined = np.concatenate(parts) if len(parts[0]) == size else np.stack(parts)
        with contextlib.suppress(errors.InvalidArgumentError):
            assert_same(signature.predict(x[:count], batch_size=batch_size), joined[:count], key)


def test_predict_mixes_no_rows_of_an_open_batch(signatures):
    x = rows(5)
    for key, signature in of_batch(signatures, "open", "long"):
        proof = signature._endpoint.follow("x")
        try:
            outputs = signature.predict(x)
        except errors.InvalidArgumentError as error:
            assert not proof.unmixed, f"{key}: {error}"
            continue
        parts = [signature(row[None])["y"] for row in x]
        assert_same(outputs, np.concatenate(parts) if len(parts[0]) == 1 else np.stack(parts), key)

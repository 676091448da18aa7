"""Adds to the converter's file what the converter leaves out."""

from __future__ import annotations

from collections.abc import Mapping

from flatbuffers import Builder

from tfpkg._conversion import assertions
from tfpkg.lite._format.editing import SIGNATURE, Draft, Table
from tfpkg.lite._format.schema import SIGNATURE_KEY, Schema

_METADATA = "*I"  # A record's name and its buffer's index.


def finish(data: bytes, twins: Mapping[str, str]) -> bytes:
    """The model with a signature for each twin, and with the record of its conversion.

    Google's Python converter adds that record. Without the record, a tensor of unknown rank cannot
    be told from a scalar of an old converter's.
    """
    schema = assertions.as_built_ins(Schema(memoryview(data)))
    draft = Draft(schema)
    by_key = dict(zip(schema.signatures, draft.signatures, strict=True))
    for twin, first in twins.items():
        draft.signatures.append(Table(SIGNATURE, {SIGNATURE_KEY: twin}, by_key[first]))
    empty = Builder()
    empty.StartObject(0)
    empty.Finish(empty.EndObject())
    record = {0: "CONVERSION_METADATA", 1: draft.add_buffer(empty.Output())}
    draft.metadata.append(Table(_METADATA, record))
    return bytes(draft.write())

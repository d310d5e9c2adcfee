"""A seeded property test of the header that Ultralytics puts before a plan."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from yolo_trt_ros.backends.tensorrt.engine_file import split_header

seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)


@seeded
@given(st.dictionaries(st.text(), st.integers() | st.text()), st.binary(), st.integers(0, 40))
@pytest.mark.slow
def test_an_engine_header_is_split_off_only_when_it_is_one(header, plan, length):
    text = json.dumps(header).encode()
    assert split_header(len(text).to_bytes(4, "little") + text + plan) == (header, plan)
    for bare in (b"ftrt" + plan, length.to_bytes(4, "little") + b"\xff" + plan):
        assert split_header(bare) == ({}, bare)

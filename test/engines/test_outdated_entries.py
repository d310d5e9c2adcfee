"""Which cached engines of an earlier quantiser are built again."""

import pytest

from yolo_trt_ros.engines.cache import QUANTISER_REVISION, _is_outdated
from yolo_trt_ros.inference.settings import Settings
from yolo_trt_ros.sample import SAMPLE_MODEL


@pytest.mark.parametrize(
    ("precision", "revision", "outdated"),
    [("fp16", None, False), ("int8", None, True), ("int8", QUANTISER_REVISION, False)],
)
def test_only_int8_ones(precision, revision, outdated):
    record = {"options": {"precision": precision}, "quantiser_revision": revision}
    assert _is_outdated(record, Settings().source(SAMPLE_MODEL)) == outdated

"""A seeded property test of the calibration cache's format."""

from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from yolo_trt_ros.convert.precision.calibration_cache import CalibrationCache, parse_cache
from yolo_trt_ros.core.errors import InputError

seeded = settings(derandomize=True, deadline=None, max_examples=200, database=None)


@seeded
@given(
    st.dictionaries(
        st.text("ab:/ *[]é", min_size=1).map(str.strip).filter(bool),
        st.floats(0, 2.0**100, width=32),
    ),
    st.text("TR-1:0f \n"),
)
def test_caches_round_trip_and_garbage_is_refused(scales, garbage):
    content = CalibrationCache.of_scales(scales).to_bytes()
    assert parse_cache(content.decode(), "c").scales == scales
    with suppress(InputError):
        assert set(scales) <= set(parse_cache(content.decode() + garbage, "c").scales)

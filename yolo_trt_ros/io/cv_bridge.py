"""The encodings that we do not read in place go through cv_bridge."""

from __future__ import annotations

import contextlib
import importlib.util
import io
import re
from types import SimpleNamespace

import numpy as np

from yolo_trt_ros.core.compat import cached
from yolo_trt_ros.core.errors import FrameError, one_line
from yolo_trt_ros.core.frame import ENCODINGS, Frame, check_size, strided_rows
from yolo_trt_ros.system.child import trouble_with

_CHANNELS_OF_16_BIT = {"rgb16": 3, "bgr16": 3, "rgba16": 4, "bgra16": 4}


def _to_bgr(message: SimpleNamespace) -> np.ndarray:
    from cv_bridge import CvBridge

    return np.asarray(CvBridge().imgmsg_to_cv2(message, "bgr8"))


def _try_cv_bridge() -> None:
    with contextlib.redirect_stderr(io.StringIO()):
        _to_bgr(
            SimpleNamespace(
                height=1, width=1, encoding="rgb16", is_bigendian=0, step=6, data=bytes(6)
            )
        )


@cached
def cv_bridge_problem() -> str:
    """Tried in a child, because one built for another numpy can crash instead of raising."""
    if importlib.util.find_spec("cv_bridge") is None:
        return "cv_bridge is not installed (sudo apt install ros-$ROS_DISTRO-cv-bridge)"
    if not (trouble := one_line(trouble_with(_try_cv_bridge), 120)):
        return ""
    if np.__version__.startswith("1."):
        return f"cv_bridge does not work ({trouble})"
    return (
        f"cv_bridge fails ({trouble}): it is built for numpy 1, which clashes with this numpy "
        f"{np.__version__} (pip install 'numpy<2')"
    )


def convert_with_cv_bridge(
    height: int, width: int, encoding: str, is_bigendian: bool, step: int, data: memoryview
) -> Frame:
    def refuse(why: str) -> FrameError:
        return FrameError(
            f"unknown encoding {encoding[:40]!r}: {why}; or publish one of {', '.join(ENCODINGS)}",
            "unknown encoding",
        )

    check_size(width, height)
    if re.fullmatch(r"(8|16|32|64)[USF]C\d*", encoding):
        raise refuse(
            "it names no colour order (depth goes on `depth_topic`); name the true encoding"
        )
    if problem := cv_bridge_problem():
        raise refuse(f"it needs cv_bridge, but {problem}")
    channels = 1 if re.fullmatch(r"bayer_\w{4}16", encoding) else _CHANNELS_OF_16_BIT.get(encoding)
    if channels:
        # Not every cv_bridge honours the step.
        rows = strided_rows(data, height, 2 * channels * width, step)
        data, step = memoryview(rows.tobytes()), rows.shape[1]
    fields = {"height": height, "width": width, "encoding": encoding, "step": step, "data": data}
    try:
        return Frame(_to_bgr(SimpleNamespace(is_bigendian=is_bigendian, **fields)))
    except (TypeError, ValueError, RuntimeError) as error:
        raise refuse(f"cv_bridge cannot convert it ({one_line(error, 120)})") from error

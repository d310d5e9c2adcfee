"""Fast DDS's default set-up, in which large images are slow or lost."""

from __future__ import annotations

import os
from pathlib import Path

from rclpy.utilities import get_rmw_implementation_identifier

DEFAULT_SEGMENT_BYTES = 512 * 1024
_VARIABLES = (
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "FASTDDS_BUILTIN_TRANSPORTS",
)
_FILES = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")


def large_image_advice() -> str:
    """Empty with another middleware, or where the user has set this one up."""
    is_set_up = any(map(os.environ.get, _VARIABLES)) or any(Path(name).exists() for name in _FILES)
    if is_set_up or "fastrtps" not in get_rmw_implementation_identifier():
        return ""
    return (
        "Fast DDS has its default set-up, which delays and loses images over 512 KB; launch with "
        "large_images:=true, and for the camera export FASTRTPS_DEFAULT_PROFILES_FILE="
        "$(ros2 pkg prefix --share yolo_trt_ros)/config/fastdds_large_images.xml"
    )

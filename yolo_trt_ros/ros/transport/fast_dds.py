"""Fast DDS's default set-up, in which large images are slow or lost."""

from __future__ import annotations

import os
import shutil
from pathlib import Path

from rclpy.utilities import get_rmw_implementation_identifier

from yolo_trt_ros.system.files import shipped_config

DEFAULT_SEGMENT_BYTES = 512 * 1024
# Several times our profile's segment, so that others find room too. Docker gives 64 MB in all.
NEEDED_BYTES = 256 << 20
_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
_FILES = ("DEFAULT_FASTRTPS_PROFILES.xml", "DEFAULT_FASTDDS_PROFILES.xml")
FOR_THE_CAMERA = (
    "export FASTRTPS_DEFAULT_PROFILES_FILE=$(ros2 pkg prefix --share yolo_trt_ros)/config/"
    "fastdds_large_images.xml"
)


def is_as_it_comes() -> bool:
    """False with another middleware, or where the user has set this one up."""
    is_set_up = any(map(os.environ.get, (*_PROFILE_VARIABLES, "FASTDDS_BUILTIN_TRANSPORTS")))
    is_set_up = is_set_up or any(Path(name).exists() for name in _FILES)
    return not is_set_up and "fastrtps" in get_rmw_implementation_identifier()


def _has_room() -> bool:
    return os.path.isdir("/dev/shm") and shutil.disk_usage("/dev/shm").free >= NEEDED_BYTES


def use_our_profile() -> None:
    """Before rclpy starts."""
    profile = shipped_config() / "fastdds_large_images.xml"
    if is_as_it_comes() and _has_room() and profile.is_file():
        os.environ.update(dict.fromkeys(_PROFILE_VARIABLES, str(profile)))


def large_image_advice() -> str:
    """Empty unless the node has to do with the default set-up."""
    if not is_as_it_comes() or _has_room():
        return ""
    return (
        "Fast DDS has its default set-up, which delays and loses images over 512 KB, since "
        f"/dev/shm has under {NEEDED_BYTES >> 20} MB free; give a container --ipc=host or a larger "
        "--shm-size"
    )


def advice_on_loss() -> str:
    if "fastrtps" not in get_rmw_implementation_identifier():
        return "publish reliably, or send less"
    return large_image_advice() or f"publish reliably, or for the camera {FOR_THE_CAMERA}"

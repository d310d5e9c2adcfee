"""The message definitions that a bag needs: ROS 2's own, and the field lists of vision_msgs 4."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from yolo_trt_ros.core.compat import cached
from yolo_trt_ros.system.extras import require


@cached
def typestore() -> Any:
    typesys = require("rosbags.typesys", "reading or writing a bag")
    store, types = typesys.get_typestore(typesys.Stores.ROS2_HUMBLE), {}
    for path in sorted(Path(__file__).with_name("vision_msgs").glob("*.msg")):
        types.update(typesys.get_types_from_msg(path.read_text(), f"vision_msgs/msg/{path.stem}"))
    store.register(types)
    return store

"""Writes a result bag, which appears only once it is whole."""

from __future__ import annotations

import sqlite3
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from yolo_trt_ros.core.errors import InputError
from yolo_trt_ros.io.bags.message_types import typestore
from yolo_trt_ros.io.bags.storage_files import URI_CHARACTERS, under_a_plain_name
from yolo_trt_ros.system.extras import require

# Version 9 stores QoS as a YAML list, which Humble's reader refuses.
METADATA_VERSION = 8
LABEL_INFO = "vision_msgs/msg/LabelInfo"
_FOREVER = (2147483647, 4294967295)


def _latched() -> object:
    qos = require("rosbags.interfaces", "writing a bag")
    forever = qos.QosTime(*_FOREVER)
    return qos.Qos(
        qos.QosHistory.KEEP_LAST,
        1,
        qos.QosReliability.RELIABLE,
        qos.QosDurability.TRANSIENT_LOCAL,
        forever,
        forever,
        qos.QosLiveliness.AUTOMATIC,
        forever,
        False,
    )


def refuse_existing(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} exists already and is left as it is; choose another name")


@contextmanager
def bag_writer(
    path: Path, storage: str, types: Mapping[str, str]
) -> Iterator[Callable[[str, int, bytes], None]]:
    """Yields `write(topic, nanoseconds, message)`."""
    refuse_existing(path)
    rosbag2 = require("rosbags.rosbag2", "writing a bag")
    path.parent.mkdir(parents=True, exist_ok=True)
    name, plugin = URI_CHARACTERS.sub("_", path.name), rosbag2.StoragePlugin[storage.upper()]
    with ExitStack() as stack:
        folder = Path(
            stack.enter_context(tempfile.TemporaryDirectory(".partial", f".{name}.", path.parent))
        )
        scratch = stack.enter_context(under_a_plain_name(folder)) / name
        try:
            with rosbag2.Writer(scratch, version=METADATA_VERSION, storage_plugin=plugin) as writer:
                connections = {
                    topic: writer.add_connection(
                        topic,
                        type_name,
                        typestore=typestore(),
                        offered_qos_profiles=[_latched()] if type_name == LABEL_INFO else [],
                    )
                    for topic, type_name in types.items()
                }
                yield lambda topic, time, message: writer.write(connections[topic], time, message)
        except (sqlite3.OperationalError, OSError) as error:
            raise InputError(f"{path} is not written ({error}); is the disk full?") from error
        scratch.rename(path)

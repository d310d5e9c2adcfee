"""~/snapshot, and the snapshots that a loss of health sets off."""

from __future__ import annotations

import logging
import os
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.task import Future
from std_srvs.srv import Trigger

from yolo_trt_ros.core.errors import InputError, one_line
from yolo_trt_ros.io.bags.snapshots import Recorded, Recording, write_snapshot
from yolo_trt_ros.pipeline.health.stage import Health
from yolo_trt_ros.ros.camera import Camera
from yolo_trt_ros.ros.parameters import as_parameter
from yolo_trt_ros.settings.config import Config
from yolo_trt_ros.settings.declaration import declared_in
from yolo_trt_ros.settings.groups import NodeSettings, SnapshotSettings, SourceSettings
from yolo_trt_ros.system.extras import require
from yolo_trt_ros.system.files import user_path

log = logging.getLogger(__name__)
MB = 10**6
# The bag holds only the frames that ran. And a source's address may hold a password.
_LEFT_OUT = {*declared_in(NodeSettings, SnapshotSettings, SourceSettings), "max_rate", "transport"}


def recording_for(config: Config) -> Recording | None:
    """It gets half of the memory, since the writer holds as much."""
    if not config.snapshot_dir:
        return None
    require("rosbags.rosbag2", "`snapshot_dir`")
    try:
        (folder := user_path(config.snapshot_dir)).mkdir(parents=True, exist_ok=True)
        if not os.access(folder, os.W_OK):
            raise PermissionError("it is not writable")
    except OSError as error:
        raise InputError(f"snapshot_dir is no use ({error}); name a folder to write to") from error
    return Recording(
        config.snapshot_seconds, MB * min(config.snapshot_memory_mb // 2, config.snapshot_disk_mb)
    )


def _parameters(config: Config, cameras: Sequence[Camera]) -> dict[str, Any]:
    """With the topics as the bag names them."""
    values = {
        declared.name: value
        for declared, value in config.as_parameters()
        if (key := declared.name.rpartition(".")[2]) not in _LEFT_OUT
        and declared.changes_results
        and value is not None
        and (value != declared.default or value != getattr(config, key))
    }
    for camera in cameras:
        values.update({f"{camera.name}.{k}".lstrip("."): v for k, v in camera.topics.items()})
    return {name: as_parameter(name, value).value for name, value in values.items()}


class Snapshots:
    """All but the writing runs on the executor's thread."""

    def __init__(
        self,
        node: Node,
        recording: Recording | None,
        cameras: Sequence[Camera],
        config: Callable[[], Config],
    ) -> None:
        self._recording, self._cameras, self._config = recording, cameras, config
        self._name = node.get_fully_qualified_name()
        self._writer = ThreadPoolExecutor(1, "snapshot")
        self._answer: Future | None = None  # while one is written
        self._outcomes: deque[tuple[bool, str]] = deque()
        self._wake = node.create_guard_condition(self._settle)
        self._losses = 0
        node.create_service(
            Trigger, "~/snapshot", self._on_call, callback_group=ReentrantCallbackGroup()
        )

    async def _on_call(self, request: Any, response: Any) -> Any:
        refusal = self._start()
        answer: Any = self._answer
        response.success, response.message = (False, refusal) if refusal else await answer
        return response

    def _start(self) -> str:
        """Why not, or nothing."""
        if not self._recording:
            return "snapshots are off; start the node with `snapshot_dir`"
        if self._answer:
            return "the last snapshot is still being written; call again"
        if not (entries := self._recording.taken()):
            return "no frame has run yet, or snapshot_memory_mb is too small for one"
        self._answer, config = Future(), self._config()
        self._writer.submit(self._write, entries, config)
        return ""

    def _write(self, entries: list[Recorded], config: Config) -> None:
        try:
            parameters = _parameters(config, self._cameras)
            folder = user_path(config.snapshot_dir).absolute()
            path = write_snapshot(
                folder, self._name, entries, parameters, MB * config.snapshot_disk_mb
            )
            log.info("wrote %s", path)
            self._outcomes.append((True, str(path)))
        except Exception as error:
            log.error("%s", problem := f"no snapshot: {one_line(error, 500)}")
            self._outcomes.append((False, problem))
        self._wake.trigger()

    def _settle(self) -> None:
        if self._outcomes and self._answer:
            answer, self._answer = self._answer, None
            answer.set_result(self._outcomes.popleft())

    def watch(self) -> None:
        """A loss of health during a write gets its own snapshot afterwards."""
        losses = sum(camera.pipeline.stage(Health).losses for camera in self._cameras)
        if losses > self._losses and self._config().snapshot_when_unhealthy and not self._answer:
            self._losses = losses
            self._start()

    def close(self) -> None:
        self._writer.shutdown()

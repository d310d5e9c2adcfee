"""One camera's sensors and frames: it turns a result and its measurement into objects."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np

from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.core.header import Header
from yolo_trt_ros.io.camera_info import CameraInfo
from yolo_trt_ros.io.depth_image import read_depth
from yolo_trt_ros.io.point_cloud import read_points
from yolo_trt_ros.io.tf_message import frame_name
from yolo_trt_ros.perception.processed import Processed
from yolo_trt_ros.perception.spatial import samples
from yolo_trt_ros.perception.spatial.camera_model import FISHEYE_MODELS, CameraModel, camera_model
from yolo_trt_ros.perception.spatial.class_sizes import ClassSizes
from yolo_trt_ros.perception.spatial.objects import Objects, View, locate
from yolo_trt_ros.perception.spatial.pairing import Measurement
from yolo_trt_ros.perception.spatial.transforms import TransformBuffer, TransformError, inverted

log = logging.getLogger(__name__)
IMAGE_INFO, DEPTH_INFO = "camera_info_topic", "depth_camera_info_topic"
_PICTURES_OF = {IMAGE_INFO: ("topic", "rectified"), DEPTH_INFO: ("depth_topic", "depth_rectified")}


def needs_transforms(values: Mapping[str, Any]) -> bool:
    return bool(
        values["cloud_topic"]
        or (values["depth_topic"] and (values["target_frame"] or values[DEPTH_INFO]))
    )


class NotYet(FrameError):
    """A CameraInfo is still to come."""


class Rig:
    def __init__(self, values: Mapping[str, Any], transforms: TransformBuffer) -> None:
        self._values, self._transforms = values, transforms
        self._target = values["target_frame"].lstrip("/")
        self._sizes = ClassSizes(values)
        self.infos: dict[str, CameraInfo] = {}  # by the parameter that names their topic
        self._assumed: set[str] = set()

    def header_for(self, processed: Processed) -> Header:
        return processed.header._replace(
            frame_id=self._target.encode() or processed.header.frame_id
        )

    def lacking_info(self) -> FrameError | None:
        return None if IMAGE_INFO in self.infos else self._no_info(IMAGE_INFO)

    def _no_info(self, parameter: str) -> FrameError:
        return NotYet(
            f"there is no CameraInfo on {self._values[parameter]}; check {parameter}", parameter
        )

    def _info(self, parameter: str) -> CameraInfo:
        if parameter not in self.infos:
            raise self._no_info(parameter)
        return self.infos[parameter]

    def _camera(self, parameter: str, size: tuple[int, int]) -> CameraModel:
        info, (topic, override) = self._info(parameter), _PICTURES_OF[parameter]
        topic, choice = self._values[topic], self._values[override]
        is_rectified = "rect" in topic.lower() if choice == "auto" else choice == "true"
        if choice == "auto" and parameter not in self._assumed:
            self._assumed.add(parameter)
            k_as_p = np.column_stack([np.reshape(info.k, (3, 3)), np.zeros(3)]).ravel()
            matters = any(info.d) or info.distortion_model in FISHEYE_MODELS
            matters = matters or (any(info.p) and not np.allclose(info.p, k_as_p))
            log.log(
                logging.WARNING if matters else logging.INFO,
                "by its name, %s is assumed to be %s; `%s` says otherwise",
                topic,
                "rectified, so P is used" if is_rectified else "raw, so K and D are used",
                override,
            )
        return camera_model(info, is_rectified, size)

    def _frame(self, header: Header, parameter: str) -> str:
        return frame_name(
            header.frame_id or (self._info(parameter).frame_id if self._values[parameter] else b"")
        )

    def doubt_about(self, processed: Processed, measurement: Measurement) -> FrameError | None:
        ours, theirs = (frame_name(each.header.frame_id) for each in (processed, measurement))
        is_settled = any(
            self._values[key] for key in ("cloud_topic", DEPTH_INFO, "depth_is_aligned")
        )
        if is_settled or ours == theirs or not (ours and theirs):
            return None
        return FrameError(
            f"the depth is in the frame {theirs} and the image in {ours}, so it is probably not "
            "aligned and the 3D is wrong; set depth_camera_info_topic to have it registered, or "
            "depth_is_aligned if it is aligned",
            "depth in another frame",
        )

    def objects(self, processed: Processed, measurement: Measurement) -> Objects:
        """Whatever may be missing is looked for before any work is done."""
        result, stamp = processed.result, processed.header.nanoseconds
        camera = self._camera(IMAGE_INFO, (result.width, result.height))
        frame = self._frame(processed.header, IMAGE_INFO)
        to_output = self._lookup(self._target or frame, frame, stamp)
        is_optical = self._target in ("", frame) or "optical" in self._target
        if self._values["cloud_topic"]:
            to_camera = self._to_camera(
                frame_name(measurement.header.frame_id), measurement, frame, to_output
            )
            found = samples.from_points(result, read_points(measurement.message), to_camera, camera)
        elif self._values[DEPTH_INFO]:
            self._info(DEPTH_INFO)
            to_camera = self._to_camera(
                self._frame(measurement.header, DEPTH_INFO), measurement, frame, to_output
            )
            depth = read_depth(*measurement[1:])
            sensor = self._camera(DEPTH_INFO, depth.values.shape[::-1])
            to_camera[:3, 3] += to_camera[:3, :3] @ sensor.origin
            points = samples.points_of(depth, sensor, result)
            found = samples.from_points(result, points, to_camera, camera)
        else:
            found = samples.from_aligned_depth(result, read_depth(*measurement[1:]))
        sizes = self._sizes.table(processed.names)
        may_turn = bool(self._target or self._values["cloud_topic"] or sizes.any())
        return locate(result, found, View(camera, to_output, is_optical), sizes, may_turn)

    def _lookup(self, target: str, source: str, stamp: int) -> np.ndarray:
        if target == source:
            return np.eye(4)
        if not (target and source):
            raise TransformError(
                "a sensor's frame_id is empty; set it in its driver", "no frame_id", False
            )
        return self._transforms.lookup(target, source, stamp)

    def _to_camera(
        self, source: str, measurement: Measurement, frame: str, to_output: np.ndarray
    ) -> np.ndarray:
        """Through target_frame, which makes up for the robot's motion between the two stamps."""
        to_target = self._lookup(self._target or frame, source, measurement.header.nanoseconds)
        return np.asarray(inverted(to_output) @ to_target)

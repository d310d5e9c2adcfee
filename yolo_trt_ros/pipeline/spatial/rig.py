"""One camera's sensors and frames: it turns a result and its measurement into objects."""

from __future__ import annotations

import posixpath
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from yolo_trt_ros.core.compat import without_suffix
from yolo_trt_ros.core.errors import FrameError
from yolo_trt_ros.core.frame import Header
from yolo_trt_ros.core.result import Result
from yolo_trt_ros.io.depth_image import DepthImage, read_depth
from yolo_trt_ros.io.geometry_messages import CameraInfo, frame_name
from yolo_trt_ros.io.point_cloud import read_points
from yolo_trt_ros.models.layout import SEMANTIC
from yolo_trt_ros.models.views.framing import parse_roi
from yolo_trt_ros.pipeline.redaction import redacted
from yolo_trt_ros.pipeline.spatial import samples
from yolo_trt_ros.pipeline.spatial.camera_model import CameraModel, camera_model
from yolo_trt_ros.pipeline.spatial.class_sizes import ClassSizes
from yolo_trt_ros.pipeline.spatial.conventions import (
    FIXED_FRAMES,
    OPTICAL_IN_BODY,
    looks_like_a_body,
    named_among,
    named_rectified,
    rectifying_matters,
)
from yolo_trt_ros.pipeline.spatial.full_objects import in_full
from yolo_trt_ros.pipeline.spatial.ground import floor_image, from_ground
from yolo_trt_ros.pipeline.spatial.objects import Objects, Viewpoint, locate, upright_in_optical
from yolo_trt_ros.pipeline.spatial.pairing import Measurement
from yolo_trt_ros.pipeline.spatial.samples import Samples
from yolo_trt_ros.pipeline.spatial.transforms import TransformBuffer, TransformError, inverted
from yolo_trt_ros.pipeline.stage import FrameContext
from yolo_trt_ros.settings.config import Config
from yolo_trt_ros.settings.groups import CameraSettings

IMAGE_INFO, DEPTH_INFO = "camera_info_topic", "depth_camera_info_topic"
BESIDE_DEPTH = "the CameraInfo beside depth_topic"
_SAME = np.eye(4)
_PICTURES_OF = {IMAGE_INFO: ("topic", "rectified"), DEPTH_INFO: ("depth_topic", "depth_rectified")}


def topics_for_3d(config: CameraSettings, image_topic: str) -> dict[str, str]:
    """Those that a camera reads, by their parameters."""
    if not config.has_3d:
        return {}
    beside = posixpath.dirname(without_suffix(image_topic, "/compressed"))
    topics = {
        "camera_info_topic": config.camera_info_topic or posixpath.join(beside, "camera_info")
    }
    keys = ["cloud_topic"] if config.cloud_topic else ["depth_topic", "depth_camera_info_topic"]
    # Depth that turns out to be in another frame is registered with the CameraInfo beside it.
    own = posixpath.dirname(without_suffix(config.depth_topic, "/compressedDepth"))
    is_open = config.depth_topic and not (config.depth_camera_info_topic or config.depth_is_aligned)
    if is_open and (info := posixpath.join(own, "camera_info")) != topics["camera_info_topic"]:
        topics[BESIDE_DEPTH] = info
    return {**{key: topic for key in keys if (topic := getattr(config, key))}, **topics}


def needs_transforms(config: Config) -> bool:
    return bool(
        config.cloud_topic
        or config.ground_frame
        or config.publish_tf
        or (config.depth_topic and (config.target_frame or config.depth_camera_info_topic))
    )


class NotYet(FrameError):
    """A CameraInfo is still to come."""


class PixelDepths(NamedTuple):
    camera: CameraModel
    optical: np.ndarray  # the pose of its optical axes in `frame`
    frame: str
    depths: np.ndarray  # HxW; NaN where there is none


class Rig:
    def __init__(self, config: Config, transforms: TransformBuffer) -> None:
        self._config, self._transforms = config, transforms
        self._target = config.target_frame.lstrip("/")
        self._sizes = ClassSizes(config)
        self.infos: dict[str, CameraInfo] = {}  # by the parameter that names their topic
        self._turns = config.rotate // 90

    def header_for(self, header: Header) -> Header:
        return header._replace(frame_id=self._target.encode() or header.frame_id)

    def output_frame(self, header: Header) -> str:
        return self._target or frame_name(header.frame_id or self._info(IMAGE_INFO).frame_id)

    def lacking_info(self) -> FrameError | None:
        return None if IMAGE_INFO in self.infos else self._no_info(IMAGE_INFO)

    def _no_info(self, parameter: str) -> FrameError:
        return NotYet(
            f"there is no CameraInfo on {getattr(self._config, parameter)}; check {parameter}",
            parameter,
        )

    def _info(self, parameter: str) -> CameraInfo:
        if parameter not in self.infos:
            raise self._no_info(parameter)
        return self.infos[parameter]

    def _camera(self, info: CameraInfo, parameter: str, size: tuple[int, int]) -> CameraModel:
        topic, override = _PICTURES_OF[parameter]
        topic, choice = getattr(self._config, topic), getattr(self._config, override)
        is_rectified = named_rectified(topic) if choice == "auto" else choice == "true"
        if is_rectified is None and rectifying_matters(info, size):
            raise FrameError(
                f"the name {topic} does not say whether it is rectified, which matters for its "
                f"CameraInfo; set `{override}` to true or false",
                override,
            )
        return camera_model(info, bool(is_rectified), size)

    def _optical_in(self, frame: str, is_the_images: bool = True) -> np.ndarray:
        """The pose of the optical axes in a camera's frame."""
        choice = self._config.optical_frame
        if choice == "false" and (is_the_images or "optical" not in frame.lower()):
            return OPTICAL_IN_BODY
        if choice == "auto" and looks_like_a_body(
            frame, self._transforms, self._target, self._turns
        ):
            raise FrameError(
                f"TF shows {frame} with x forward or z up, so it is no optical frame; set "
                "`optical_frame: false`, or true for a camera that does look that way",
                "body frame",
            )
        return _SAME

    def _depth_info(self, ours: str, theirs: str) -> CameraInfo | None:
        """The depth sensor's own; None for depth that is aligned to the image."""
        if self._config.depth_camera_info_topic:
            return self._info(DEPTH_INFO)
        if self._config.depth_is_aligned or ours == theirs or not (ours and theirs):
            return None
        if (info := self.infos.get(BESIDE_DEPTH)) and frame_name(info.frame_id) in ("", theirs):
            return info
        raise NotYet(
            f"the depth is in the frame {theirs} and the image in {ours}, and no CameraInfo of the "
            f"depth lies beside it; set {DEPTH_INFO} to have it registered, or depth_is_aligned if "
            "it is aligned",
            "depth in another frame",
        )

    def _taken_by(self, result: Result, header: Header) -> tuple[CameraModel, str, int]:
        """The image's camera, frame and stamp."""
        info = self._info(IMAGE_INFO)
        camera = self._camera(info, IMAGE_INFO, (result.width, result.height))
        return camera, frame_name(header.frame_id or info.frame_id), header.nanoseconds

    def objects(self, result: Result, context: FrameContext, measurement: Measurement) -> Objects:
        """Whatever may be missing is looked for before any work is done."""
        camera, frame, stamp = self._taken_by(result, context.header)
        to_output = self._lookup(self._target or frame, frame, stamp)
        optical, footing = self._optical_in(frame), None
        if self._config.measurement_topic:
            is_full = self._config.full_objects
            seen = self._measured(result, measurement, camera, frame, stamp, is_full)
            if isinstance(seen, DepthImage):
                found = samples.from_aligned_depth(result, seen)
                within = partial(samples.all_of_aligned, seen, result.width)
            else:
                found, within = (
                    samples.from_points(result, seen),
                    partial(samples.all_of_points, seen),
                )
        else:
            to_ground = self._to_ground(frame, stamp)
            region = parse_roi(self._config.roi) or (0, 0, *camera.size)
            found, footing = from_ground(result, camera, to_ground, self._turns, region)
        if self._target in ("", frame):
            upright = upright_in_optical(self._turns) @ optical[:3, :3].T
        else:
            upright = upright_in_optical(0) if "optical" in self._target else _SAME[:3, :3]
        sizes = self._sizes.table(
            () if context.model.layout.task == SEMANTIC else context.model.names
        )
        may_turn = bool(self._target or self._config.cloud_topic or sizes.any())
        viewpoint = Viewpoint(camera, to_output @ optical, upright, self._turns)
        objects = locate(result, found, viewpoint, sizes, may_turn, footing)
        if self._config.full_objects and context.frame and not footing:
            return in_full(objects, within, redacted(context.frame, result.hidden), sizes)
        return objects

    def depths(
        self, result: Result, context: FrameContext, measurement: Measurement
    ) -> PixelDepths:
        """For a frame that has got its `objects`, so that nothing is missing."""
        camera, frame, stamp = self._taken_by(result, context.header)
        if not self._config.measurement_topic:
            depths = floor_image(camera, self._to_ground(frame, stamp).tobytes())
        elif isinstance(
            seen := self._measured(result, measurement, camera, frame, stamp, True), DepthImage
        ):
            depths = seen.metres(slice(None)).reshape(seen.values.shape)
            depths = cv2.resize(depths, camera.size, interpolation=cv2.INTER_NEAREST_EXACT)
        else:
            depths = samples.as_image(seen, camera.size)
        return PixelDepths(camera, self._optical_in(frame), frame, depths)

    def _to_ground(self, frame: str, stamp: int) -> np.ndarray:
        ground = self._config.ground_frame.lstrip("/")
        return np.asarray(self._lookup(ground, frame, stamp) @ self._optical_in(frame))

    def _measured(
        self,
        result: Result,
        measurement: Measurement,
        camera: CameraModel,
        frame: str,
        stamp: int,
        is_full: bool,
    ) -> DepthImage | Samples:
        """Aligned depth, or the points in view."""
        optical = self._optical_in(frame)
        source, measured = frame_name(measurement.header.frame_id), measurement.header.nanoseconds
        if self._config.cloud_topic:
            to_camera = optical.T @ self._between(source, measured, frame, stamp)
            points = read_points(measurement.message)
        elif depth_info := self._depth_info(frame, source):
            source = source or frame_name(depth_info.frame_id)
            to_camera = optical.T @ self._between(source, measured, frame, stamp)
            to_camera = to_camera @ self._optical_in(source, is_the_images=source == frame)
            depth = read_depth(*measurement[1:], self._config.depth_unit)
            sensor = self._camera(depth_info, DEPTH_INFO, depth.values.shape[::-1])
            to_camera[:3, 3] += to_camera[:3, :3] @ sensor.origin
            points = samples.points_of(depth, sensor, result, is_full)
        else:
            return read_depth(*measurement[1:], self._config.depth_unit)
        return samples.in_view(points, to_camera, camera)

    def _lookup(self, target: str, source: str, stamp: int) -> np.ndarray:
        if target == source:
            return np.eye(4)
        if not (target and source):
            raise TransformError(
                "a sensor's frame_id is empty; set it in its driver", "no frame_id", False
            )
        return self._transforms.lookup(target, source, stamp)

    def _between(self, source: str, measured: int, frame: str, stamp: int) -> np.ndarray:
        """Through a fixed frame, which makes up for the robot's motion between the two stamps."""
        if measured == stamp:
            return self._lookup(frame, source, stamp)
        above = self._transforms.ancestors(frame)
        fixed = named_among(above, FIXED_FRAMES) or above[-1]
        then, now = self._lookup(fixed, source, measured), self._lookup(fixed, frame, stamp)
        return np.asarray(inverted(now) @ then)

"""What a user gave, checked against the table, and turned into what the model needs."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from yolo_trt_ros.core.compat import without_suffix
from yolo_trt_ros.core.errors import MISSPELT, InputError, suggestion
from yolo_trt_ros.detector.settings import BATCH_FOR_TILES, Settings
from yolo_trt_ros.models.classes.selection import Selection, select
from yolo_trt_ros.models.views.framing import Framing, framing_of, parse_tiles
from yolo_trt_ros.pipeline.parameters.table import (
    CAMERA_PARAMETERS,
    DEFAULTS,
    MAX_CAMERAS,
    PARAMETERS,
    Spec,
)
from yolo_trt_ros.pipeline.tracking.tracker import WEAK_THRESHOLD

_FRAMING = ("tiles", "roi", "rotate", "ignore_mask")
_FOR_ALL_CAMERAS = ("transport", "mono16_range", *_FRAMING)
_FOR_3D = ("depth_tolerance", "target_frame", "object_sizes", "builtin_sizes")
FOREIGN = "unknown parameters, which are taken for another node's: {}"
BESIDE_DEPTH = "the CameraInfo beside depth_topic"
_EITHER_SENSOR = "depth_topic` or `cloud_topic"
_EXCLUSIVE = (("depth_topic", "cloud_topic"), ("depth_camera_info_topic", "depth_is_aligned"))
_ROS_OWN = re.compile(r"use_sim_time|start_type_description_service|qos_overrides\..*")


class CheckedParameters:
    """Every parameter's spec and value, each camera's included, by its full name."""

    def __init__(self, given: Mapping[str, Any], ours_alone: Collection[str] = ()) -> None:
        """`ours_alone` are those that were given under this node's name, not under a wildcard."""
        self._given = dict(given)
        self.specs: dict[str, Spec] = {}
        self.values: dict[str, Any] = {}
        for spec in PARAMETERS:
            self._take(spec)
        self._take_cameras(self.values["cameras"])
        for camera in self.values["cameras"] or [""]:
            own, prefix = of_camera(self.values, camera), f"{camera}." if camera else ""
            for one, other in _EXCLUSIVE:
                if own[one] and own[other]:
                    raise InputError(
                        f"set only one of the parameters {prefix}{one} and {prefix}{other}"
                    )
        self.foreign = [name for name in self._given if not _ROS_OWN.fullmatch(name)]
        for name in self.foreign:
            self._refuse_if_meant_for_us(name, name in ours_alone)

    def _refuse_if_meant_for_us(self, name: str, is_ours_alone: bool) -> None:
        camera, _, key = name.rpartition(".")
        if camera and "." not in camera and key in (spec.name for spec in CAMERA_PARAMETERS):
            hint = suggestion(camera, self.values["cameras"])
            raise InputError(f"unknown parameter '{name}': `cameras` has no {camera}{hint}; add it")
        known, word = [*self.specs, "use_sim_time"], name.lower().replace("-", "_")
        near = [suggestion(each, known, MISSPELT) for each in (word, word.partition(".")[0])]
        if is_ours_alone or any(near) or camera in self.values["cameras"]:
            hint = near[0] or near[1] or suggestion(name, known)
            raise InputError(
                f"unknown parameter '{name}'{hint}; correct or remove it, or put it under the name "
                "of the node that it is for"
            )

    def _take(self, spec: Spec) -> None:
        value = spec.parse(self._given.pop(spec.name)) if spec.name in self._given else spec.default
        if isinstance(spec.default, dict):
            # A YAML mapping arrives as one parameter for each key.
            nested = [name for name in self._given if name.startswith(f"{spec.name}.")]
            value = {**value, **{name.partition(".")[2]: self._given.pop(name) for name in nested}}
        self.specs[spec.name], self.values[spec.name] = spec, value

    def _take_cameras(self, names: list[str]) -> None:
        if len(set(names)) != len(names) or len(names) > MAX_CAMERAS:
            raise InputError(f"parameter cameras must hold up to {MAX_CAMERAS} different names")
        for spec in CAMERA_PARAMETERS if names else ():
            if spec.name not in _FOR_ALL_CAMERAS and self.values[spec.name] != spec.default:
                raise InputError(
                    f"with `cameras`, set {names[0]}.{spec.name} and so on, not {spec.name} "
                    "(image:=)"
                )
        for name in names:
            if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
                raise InputError(
                    f"parameter cameras holds {name!r}; use plain names such as front, and set "
                    "front.topic"
                )
            defaults = {
                "topic": f"{name}/image",
                **{key: self.values[key] for key in _FOR_ALL_CAMERAS},
            }
            for spec in CAMERA_PARAMETERS:
                default = defaults.get(spec.name, spec.default)
                self._take(replace(spec, name=f"{name}.{spec.name}", default=default))


def idle_parameters(values: Mapping[str, Any]) -> Iterator[str]:
    """A warning for each that is set while its feature is off."""
    cameras = {name: of_camera(values, name) for name in values["cameras"] or [""]}
    needs = {
        "track_timeout": ("tracking", values["tracking"]),
        "camera_motion": ("tracking", values["tracking"]),
        "queue_size": ("queue: all", values["queue"] == "all"),
        "calibration_topic": ("calibration", values["calibration"]),
    }
    has_3d = any(map(measurement_topic, cameras.values()))
    needs.update(dict.fromkeys(_FOR_3D, (_EITHER_SENSOR, has_3d)))
    yield from _idle(values, needs)
    for name, own in cameras.items():
        needs = {
            "camera_info_topic": (_EITHER_SENSOR, measurement_topic(own)),
            "rectified": (_EITHER_SENSOR, measurement_topic(own)),
            "depth_camera_info_topic": ("depth_topic", own["depth_topic"]),
            "optical_frame": (_EITHER_SENSOR, measurement_topic(own)),
            **dict.fromkeys(
                ("depth_is_aligned", "depth_rectified", "depth_unit"),
                ("depth_topic", own["depth_topic"]),
            ),
        }
        yield from _idle(own, needs, f"{name}." if name else "")


def _idle(
    values: Mapping[str, Any], needs: Mapping[str, tuple[str, Any]], prefix: str = ""
) -> Iterator[str]:
    for name, (feature, is_on) in needs.items():
        if not is_on and values[name] != DEFAULTS[name]:
            yield f"`{prefix}{name}` has no effect without `{prefix}{feature}`"


def measurement_topic(values: Mapping[str, Any]) -> str:
    """A camera's cloud or depth. Empty without 3D."""
    return str(values["cloud_topic"] or values["depth_topic"])


def of_camera(values: Mapping[str, Any], name: str) -> dict[str, Any]:
    """All values, with that camera's under their plain names. A lone camera's name is empty."""
    own = {spec.name: f"{name}.{spec.name}" for spec in CAMERA_PARAMETERS}
    return {**values, **{plain: values[full] for plain, full in own.items() if full in values}}


def topics_for_3d(values: Mapping[str, Any], image_topic: str) -> dict[str, str]:
    """Those that a camera reads, by their parameters."""
    if not measurement_topic(values):
        return {}
    beside = posixpath.dirname(without_suffix(image_topic, "/compressed"))
    topics = {
        "camera_info_topic": values["camera_info_topic"] or posixpath.join(beside, "camera_info")
    }
    keys = ["cloud_topic"] if values["cloud_topic"] else ["depth_topic", "depth_camera_info_topic"]
    # Depth that turns out to be in another frame is registered with the CameraInfo beside it.
    own = posixpath.dirname(without_suffix(values["depth_topic"], "/compressedDepth"))
    is_open = values["depth_topic"] and not (
        values["depth_camera_info_topic"] or values["depth_is_aligned"]
    )
    if is_open and (info := posixpath.join(own, "camera_info")) != topics["camera_info_topic"]:
        topics[BESIDE_DEPTH] = info
    return {**{key: values[key] for key in keys if values[key]}, **topics}


def selection_for(values: Mapping[str, Any], names: Sequence[str]) -> Selection:
    try:
        thresholds = {name: float(score) for name, score in values["class_thresholds"].items()}
    except (ValueError, TypeError) as error:
        raise InputError(f"parameter class_thresholds needs name=number: {error}") from error
    for name in values["object_sizes"].keys() - set(names):
        # Any other may be meant for another model.
        if not name.isdecimal() and (hint := suggestion(name.lower(), names, MISSPELT)):
            raise InputError(f"object_sizes: the model has no class '{name}'{hint}; correct it")
    selection = select(
        names, values["score_threshold"], values["iou_threshold"], values["classes"], thresholds
    )
    return selection.with_weak_above(WEAK_THRESHOLD) if values["tracking"] else selection


def framing_for(values: Mapping[str, Any]) -> Framing:
    return framing_of(*(values[name] for name in _FRAMING))


def settings_for(values: Mapping[str, Any]) -> Settings:
    """Without the framing, which is each camera's own."""
    names = {field.name for field in fields(Settings)} - set(_FRAMING)
    same = {name: value for name, value in values.items() if name in names}
    cameras = [of_camera(values, name) for name in values["cameras"] or [""]]
    has_tiles = any(parse_tiles(camera["tiles"]) for camera in cameras)
    same["batch"] = values["batch"] or max(len(cameras), BATCH_FOR_TILES * has_tiles)
    same.update({name: None for name in ("dla_core", "optimization_level") if values[name] < 0})
    return Settings(**same)

"""Finds the topics that the node would subscribe to among a bag's."""

from __future__ import annotations

import posixpath
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from yolo_trt_ros.core.errors import InputError, suggestion
from yolo_trt_ros.io.bags.reader import Bag
from yolo_trt_ros.io.camera_info import CAMERA_INFO
from yolo_trt_ros.io.image_message import COMPRESSED_IMAGE, IMAGE, IMAGE_TYPES
from yolo_trt_ros.perception.parameters.table import DEFAULTS
from yolo_trt_ros.perception.parameters.values import camera_info_topic, of_camera


class BagCamera(NamedTuple):
    prefix: str  # where its outputs go, such as /yolo/front
    values: Mapping[str, Any]  # its parameters, with its topics as the bag names them


def find_cameras(
    bag: Bag, values: Mapping[str, Any], node: str, asked: Sequence[str] = ()
) -> list[BagCamera]:
    """`asked` are the --topic flags. Each replaces a camera's topic, or adds a camera."""
    chosen = _chosen_topics(bag, asked)
    if "" in chosen and values["cameras"]:
        raise InputError(
            f"the parameter file has cameras, so say whose topic this is: --topic "
            f"{values['cameras'][0]}={asked[0]}"
        )
    names = list(dict.fromkeys([*values["cameras"], *chosen])) or [""]
    if len(names) > 1 and values["depth_topic"]:
        raise InputError(
            "depth_topic belongs to one camera, and --topic gives several; list them under "
            f"`cameras` in the parameter file, and set {names[0]}.depth_topic"
        )
    cameras = []
    for name in names:
        own = of_camera(values, name)
        if own["depth_topic"]:
            own["depth_topic"] = _found(bag, own, "depth_topic", node, IMAGE)
        own["topic"] = chosen.get(name) or _image_topic(bag, own, node)
        if own["depth_topic"]:
            own["camera_info_topic"] = camera_info_topic(own, own["topic"])
            own["camera_info_topic"] = _found(bag, own, "camera_info_topic", node, CAMERA_INFO)
        cameras.append(BagCamera(f"{node}/{name}" if name else node, own))
    return cameras


def _chosen_topics(bag: Bag, asked: Sequence[str]) -> dict[str, str]:
    if len(asked) == 1 and "=" not in asked[0]:
        return {"": bag.image_topic(asked[0])}
    chosen = {}
    for text in asked:
        camera, _, name = text.rpartition("=")
        topic = bag.image_topic(name)
        chosen[camera or topic.strip("/").replace("/", "_")] = topic
    if len(set(chosen.values())) < len(asked):
        raise InputError("each --topic needs its own topic and its own camera name")
    return chosen


def _resolved(topic: str, node: str) -> str:
    """As ROS does: ~ is the node, and a relative name lies in its namespace."""
    if topic.startswith("~"):
        return node + topic[1:]
    return posixpath.join(posixpath.dirname(node), topic)


def _image_topic(bag: Bag, values: Mapping[str, Any], node: str) -> str:
    topic, transport = _resolved(values["topic"], node), values["transport"]
    kinds = {"raw": {IMAGE}, "compressed": {COMPRESSED_IMAGE}}.get(transport, IMAGE_TYPES)
    offered = [t for t, kind in bag.types.items() if kind in kinds and t != values["depth_topic"]]
    for name in (topic, f"{topic}/compressed"):
        if name in offered:
            return name
    # The default name is there to be remapped, so a bag's only picture topic stands in for it.
    is_default = values["topic"] == DEFAULTS["topic"]
    if is_default and len(offered) == 1:
        return offered[0]
    found = bag.image_topic(None if is_default else topic)
    raise InputError(
        f"{bag.path} has {found}, which does not go with transport {transport} or with "
        "depth_topic; correct those, or choose the topic with --topic"
    )


def _found(bag: Bag, values: Mapping[str, Any], parameter: str, node: str, kind: str) -> str:
    topic = _resolved(values[parameter], node)
    known = sorted(name for name, type_name in bag.types.items() if type_name == kind)
    if topic not in known:
        raise InputError(
            f"3D needs the {kind.rpartition('/')[2]} topic {topic}{suggestion(topic, known)}, and "
            f"{bag.path} has {', '.join(known) or 'none'}; correct {parameter}, or empty "
            "depth_topic to go without 3D"
        )
    return topic

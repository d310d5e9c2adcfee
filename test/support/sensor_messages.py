"""CameraInfo, clouds and transforms in rosbags' serialiser, and our clouds out of it."""

import numpy as np
from scipy.spatial.transform import Rotation

from support.bags import store

_KINDS = ("", "i1", "u1", "i2", "u2", "i4", "u4", "f4", "f8")


def _new(name, *values):
    return store().types[name.replace("/", "/msg/")](*values)


def _bytes(message, little_endian=True):
    return bytes(store().serialize_cdr(message, message.__msgtype__, little_endian=little_endian))


def _header(stamp, frame):
    time = _new("builtin_interfaces/Time", *divmod(round(stamp * 1e9), 10**9))
    return _new("std_msgs/Header", time, frame)


def info_message(
    size=(640, 480),
    k=(500, 500, 320, 240),
    d=(),
    model="plumb_bob",
    p=None,
    offset=0,
    binning=(0, 0),
    roi=(0, 0, 0, 0),
    frame="camera",
    little_endian=True,
):
    """`k` and `p` are fx, fy, cx and cy. `roi` is left, top, width and height."""
    matrix, projection = (
        np.array([fx, 0, cx, 0, fy, cy, 0, 0, 1.0]) for fx, fy, cx, cy in (k, p or k)
    )
    projection = np.column_stack([projection.reshape(3, 3), (offset, 0, 0)]).ravel()
    arrays = np.array(d, float), matrix, np.eye(3).ravel(), projection
    region = _new("sensor_msgs/RegionOfInterest", *roi[:2], roi[3], roi[2], False)
    fields = _header(0, frame), size[1], size[0], model, *arrays, *binning, region
    return _bytes(_new("sensor_msgs/CameraInfo", *fields), little_endian)


def cloud_message(points, stamp=0.0, frame="lidar", layout=None, height=1, padding=0):
    """`layout` is a structured dtype. `padding` bytes end each row."""
    layout = np.dtype(layout or [(name, "<f4") for name in ("x", "y", "z", "intensity")])
    table = np.zeros(len(points), layout)
    for name, values in zip("xyz", np.transpose(points)):
        if name in layout.names:
            table[name] = values
    rows = np.pad(table.view(np.uint8).reshape(height, -1), ((0, 0), (0, padding)))
    fields = [
        _new("sensor_msgs/PointField", name, offset, _KINDS.index(kind.str[1:]), 1)
        for name, (kind, offset) in layout.fields.items()
    ]
    shape = height, len(points) // height, fields, layout["x"].str[0] == ">"
    steps = layout.itemsize, rows.shape[1]
    return _bytes(
        _new("sensor_msgs/PointCloud2", _header(stamp, frame), *shape, *steps, rows.ravel(), False)
    )


def compressed_message(format_text, data, stamp=0.0, frame="camera"):
    data = np.frombuffer(data, np.uint8)
    return _bytes(_new("sensor_msgs/CompressedImage", _header(stamp, frame), format_text, data))


def tf_message(stamp, *links):
    """Each link is a parent, a child, and the child's pose in the parent as a 4x4."""
    transforms = []
    for parent, child, pose in links:
        position = _new("geometry_msgs/Vector3", *pose[:3, 3])
        turn = _new(
            "geometry_msgs/Quaternion", *Rotation.from_matrix(pose[:3, :3].copy()).as_quat()
        )
        transform = _new("geometry_msgs/Transform", position, turn)
        transforms.append(
            _new("geometry_msgs/TransformStamped", _header(stamp, parent), child, transform)
        )
    return _bytes(_new("tf2_msgs/TFMessage", transforms))


def table_of(cloud):
    """A PointCloud2 of rosbags or rclpy, by its own description of its fields."""
    layout = {
        "names": [field.name for field in cloud.fields],
        "formats": [_KINDS[field.datatype] for field in cloud.fields],
        "offsets": [field.offset for field in cloud.fields],
        "itemsize": cloud.point_step,
    }
    assert len(cloud.data) == cloud.row_step == cloud.width * cloud.point_step
    return np.frombuffer(bytes(cloud.data), layout)


def columns(table, names="xyz"):
    return np.column_stack([table[name] for name in names])

"""Seeded weights for a cfg, and OpenCV DNN as the reference for them."""

import re

import cv2
import numpy as np
import pytest

from yolo_trt_ros.core.compat import zip_equal


def sections(text):
    blocks = re.findall(r"^\[(\w+)\]([^\[]*)", re.sub(r"#.*", "", text), re.M)
    return [(kind, dict(re.findall(r"(\w+) *= *(.*\S)", body))) for kind, body in blocks]


def resized_cfg(text, width, height):
    text = re.sub(r"(?m)^width *=.*", f"width={width}", text)
    return re.sub(r"(?m)^height *=.*", f"height={height}", text)


def seeded_weights(text, seed=0):
    """Scaled so that the signal neither dies nor explodes, and some rows score well."""
    random, layers = np.random.default_rng(seed), sections(text)
    chunks, channels = [np.array([0, 2, 0, 0, 0], "<i4").tobytes()], []
    current = int(layers[0][1].get("channels", 3))
    for (kind, options), following in zip_equal(layers[1:], [*layers[2:], ("", {})]):
        if kind == "convolutional":
            filters, size = int(options["filters"]), int(options["size"])
            fan_in = current // int(options.get("groups", 1)) * size * size
            kernel = random.standard_normal((filters, fan_in), np.float32)
            kernel = (kernel - kernel.mean(1, keepdims=True)) * np.float32(np.sqrt(2.3 / fan_in))
            parts = [random.normal(0, 0.3, filters)]
            if options.get("batch_normalize") == "1":
                gain = 0.3 if following[0] == "shortcut" else 1
                parts += [
                    gain * random.uniform(0.8, 1.2, filters),
                    random.normal(0, 0.1, filters),
                    random.uniform(0.8, 1.2, filters),
                ]
            if following[0] in ("yolo", "region"):
                columns = 5 + int(following[1]["classes"])
                kernel.reshape(-1, columns, fan_in)[:, :4] *= 0.3
                parts[0].reshape(-1, columns)[:, 4] = 0.3
            chunks += [
                np.concatenate(parts).astype("<f4").tobytes(),
                kernel.astype("<f4").tobytes(),
            ]
            current = filters
        elif kind == "route":
            current = sum(channels[int(k)] for k in options["layers"].split(",")) // int(
                options.get("groups", 1)
            )
        elif kind == "reorg":
            current *= int(options["stride"]) ** 2
        channels.append(current)
    return b"".join(chunks)


def opencv_rows(cfg, weights, network_picture):
    """Every row's corners in network pixels, best score and class."""
    if not hasattr(cv2.dnn, "readNetFromDarknet"):
        pytest.skip(f"OpenCV {cv2.__version__} has no Darknet importer, which is the reference")
    network = cv2.dnn.readNetFromDarknet(str(cfg), str(weights))
    network.setInput(cv2.dnn.blobFromImage(network_picture, 1 / 255, swapRB=True))
    rows = np.vstack(network.forward(network.getUnconnectedOutLayersNames()))
    size = network_picture.shape[1::-1]
    centre, half = rows[:, :2] * size, rows[:, 2:4] * size / 2
    return np.hstack([centre - half, centre + half]), rows[:, 5:].max(1), rows[:, 5:].argmax(1)

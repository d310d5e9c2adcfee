"""One module for each family of outputs. Each yields the guesses that fit the tensors' shapes."""

from yolo_trt_ros.models.layouts import (
    boxes_and_scores,
    detr,
    distance_bins,
    end_to_end,
    fastest,
    flat_rows,
    plugins,
    raw_heads,
    separate_lists,
    yolov5,
    yolov5_lite,
    yolov8,
    yolox,
)

READERS = (
    yolov5.guesses,
    yolov5_lite.guesses,
    yolov8.guesses,
    yolox.guesses,
    end_to_end.guesses,
    flat_rows.guesses,
    raw_heads.guesses,
    distance_bins.guesses,
    fastest.guesses,
    separate_lists.guesses,
    boxes_and_scores.guesses,
    detr.guesses,
    plugins.tensorrt_demos,
    plugins.tensorrtx,
)

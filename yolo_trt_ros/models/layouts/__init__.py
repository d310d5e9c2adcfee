"""One module for each family of outputs. Each yields the readings that fit the tensors' shapes."""

from yolo_trt_ros.models.layouts import (
    boxes_and_scores,
    detr,
    distance_bins,
    end_to_end,
    fastest,
    flat_rows,
    raw_heads,
    separate_lists,
    tensorrt_demos,
    tensorrtx,
    yolov5,
    yolov5_lite,
    yolov8,
    yolox,
)

READERS = (
    yolov5.readings,
    yolov5_lite.readings,
    yolov8.readings,
    yolox.readings,
    end_to_end.readings,
    flat_rows.readings,
    raw_heads.readings,
    distance_bins.readings,
    fastest.readings,
    separate_lists.readings,
    boxes_and_scores.readings,
    detr.readings,
    tensorrt_demos.readings,
    tensorrtx.readings,
)

"""Compares COCO-style result lists, by the definition of "matched" in docs/testing.md."""

import json
from dataclasses import dataclass, field

import numpy as np


def box_iou(a, b):
    width = min(a[0] + a[2], b[0] + b[2]) - max(a[0], b[0])
    height = min(a[1] + a[3], b[1] + b[3]) - max(a[1], b[1])
    overlap = max(width, 0) * max(height, 0)
    return overlap / max(a[2] * a[3] + b[2] * b[3] - overlap, 1e-9)


def corners(bbox):
    return np.array([bbox[0], bbox[1], bbox[0] + bbox[2], bbox[1] + bbox[3]])


def is_match(a, b, score_tolerance=0.02):
    return (
        a["category_id"] == b["category_id"]
        and abs(a["score"] - b["score"]) <= score_tolerance
        and (
            box_iou(a["bbox"], b["bbox"]) >= 0.95
            or abs(corners(a["bbox"]) - corners(b["bbox"])).max() <= 1
        )
    )


def mask_of(entry):
    if "mask" in entry:
        return entry["mask"]
    from pycocotools import mask

    return mask.decode(entry["segmentation"]).astype(bool)


def mask_iou(a, b):
    return (a & b).sum() / (a | b).sum() if (a | b).any() else 1.0


@dataclass
class Agreement:
    counted: int = 0
    pairs: list = field(default_factory=list)

    @property
    def share(self):
        return len(self.pairs) / self.counted

    @property
    def mean_mask_iou(self):
        return float(np.mean([mask_iou(mask_of(a), mask_of(b)) for a, b in self.pairs]))


def agreement(found, expected, min_score=0.27, score_tolerance=0.02):
    outcome = Agreement()
    for ours, theirs in ((found, expected), (expected, found)):
        by_file = {}
        for entry in theirs:
            by_file.setdefault(entry["file_name"], []).append(entry)
        for entry in ours:
            if entry["score"] >= min_score:
                outcome.counted += 1
                options = [
                    o
                    for o in by_file.get(entry["file_name"], [])
                    if is_match(entry, o, score_tolerance)
                ]
                if options:
                    outcome.pairs.append(
                        (entry, max(options, key=lambda o: box_iou(o["bbox"], entry["bbox"])))
                    )
    return outcome


def entries(file_name, result):
    masks = result.masks
    return [
        {
            "file_name": file_name,
            "category_id": int(result.class_ids[k]),
            "score": float(result.scores[k]),
            "bbox": [x1, y1, x2 - x1, y2 - y1],
            **({} if masks is None else {"mask": masks[k]}),
            **({} if result.keypoints is None else {"keypoints": result.keypoints[k].ravel()}),
        }
        for k, (x1, y1, x2, y2) in enumerate(result.boxes.tolist())
    ]


def detect_photos(detector, photos):
    import cv2

    return [e for p in photos for e in entries(p.name, detector.detect([cv2.imread(str(p))])[0])]


def expected_results(data, name):
    return json.loads((data / "expected" / f"{name}.json").read_text())


def assert_kernels_agree_with_cpu_stages(detector, pictures):
    """Both around the same engine: for random networks, which amplify FP16's or TF32's rounding too much to
    be compared with another run-time."""
    from yolo_trt_ros.core.frame import Frame
    from yolo_trt_ros.runners.cpu.runner import CpuRunner

    loaded, found, expected = detector._loaded, [], []
    on_cpu = CpuRunner(loaded.model, loaded.runner.network, 3000)
    for index, picture in enumerate(pictures):
        (result,) = detector.detect([picture])
        found += entries(index, result)
        reference = on_cpu.detect(Frame(picture), loaded.selection)
        expected += entries(index, reference)[: len(result) if result.truncated else None]
    outcome = agreement(found, expected, min_score=0, score_tolerance=1e-4)
    assert outcome.counted > 20 and outcome.share >= 0.99
    assert "mask" not in found[0] or outcome.mean_mask_iou >= 0.99

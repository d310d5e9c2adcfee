"""Real exports for the layouts that have no trained model in the test data, each with what
Ultralytics itself finds with it. Ultralytics is the outside reference here; nothing that this
writes belongs in the repository.

Needs ultralytics and pycocotools: python tools/export_references.py DATA OUTPUT
Then set YOLO_TRT_TEST_EXPORTS=OUTPUT for the tests.
"""

from __future__ import annotations

import json
import shutil
import sys
from pathlib import Path

import cv2
import numpy as np
import torch
from pycocotools import mask as rle
from ultralytics import YOLO
from ultralytics.data.augment import LetterBox

SIZE, PICTURES = 320, 12
OTHER_SIZES = ((320, 192), (224, 384))  # the references for a resized export


def spread_scores(layer: torch.nn.Conv2d, _: object, logits: torch.Tensor) -> None:
    """Rescale a class layer so that its best 150 scores lie between 0.25 and 0.95."""
    best = (logits - layer.bias[:, None, None]).flatten().topk(150).values
    gain = 4 / (best[0] - best[-1])
    layer.weight.data *= gain
    layer.bias.data.fill_(-1.1 - gain * best[-1])


def seeded(architecture: str, photos: list[Path], folder: Path, channels: int = 3) -> Path:
    """Random weights, with the normalisation fitted to the photos so that the signal survives."""
    torch.manual_seed(0)
    model = YOLO(architecture)
    if channels != 3:
        model.model = type(model.model)(architecture, ch=channels, verbose=False)
        model.model.args = dict(model.overrides)
    network = model.model.train()
    pictures = [LetterBox(SIZE)(image=cv2.imread(str(photo))) for photo in photos]
    batch = torch.from_numpy(cv2.dnn.blobFromImages(pictures, 1 / 255, (SIZE, SIZE), swapRB=True))
    if channels == 1:
        batch = (batch * torch.tensor([0.299, 0.587, 0.114])[:, None, None]).sum(1, keepdim=True)
    for module in network.modules():
        if isinstance(module, torch.nn.BatchNorm2d):
            module.momentum = 1.0
            # Small gains keep a random network from amplifying rounding errors.
            torch.nn.init.constant_(module.weight, 0.3)
    with torch.no_grad():
        network(batch)
        hooks = [
            module.register_forward_hook(spread_scores)
            for name, module in network.named_modules()
            if isinstance(module, torch.nn.Conv2d) and "cv3" in name and module.bias is not None
        ]
        network.eval()(batch)
    for hook in hooks:
        hook.remove()
    path = folder / f"{Path(architecture).stem}.pt"
    torch.save({"model": network.eval(), "train_args": {"task": model.task}}, path)
    return path


def entries(result, name: str) -> list[dict]:
    found, (height, width) = [], result.orig_shape
    boxes = result.boxes if result.obb is None else result.obb
    for k, corners in enumerate(boxes.xyxy.numpy().clip(0, [width, height] * 2).tolist()):
        bbox = [*corners[:2], corners[2] - corners[0], corners[3] - corners[1]]
        entry = {
            "file_name": name,
            "category_id": int(boxes.cls[k]),
            "score": float(boxes.conf[k]),
            "bbox": bbox,
        }
        if result.obb is not None:
            entry["oriented_box"] = result.obb.xywhr[k].tolist()
        if result.masks is not None:
            encoded = rle.encode(np.asfortranarray(result.masks.data[k].numpy().astype(np.uint8)))
            entry["segmentation"] = {"size": encoded["size"], "counts": encoded["counts"].decode()}
        found.append(entry)
    return found


def main(data: Path, output: Path) -> None:
    work = output / "work"
    work.mkdir(parents=True, exist_ok=True)
    photos = sorted((data / "coco/photos").glob("*.jpg"))[:PICTURES]
    trained = Path(shutil.copyfile(data / "models/yolov8n-seg.pt", work / "yolov8n-seg.pt"))
    exports = {
        "yolov8n-seg-nms": (trained, {"nms": True, "iou": 0.45, "conf": 0.25}),
        "yolov8n-seg-unsimplified": (trained, {"simplify": False}),
        "yolov8n-seg-dynamic": (trained, {"dynamic": True}),
        "seeded-yolo11n-obb": (seeded("yolo11n-obb.yaml", photos, work), {}),
        "seeded-yolo11n-pose": (seeded("yolo11n-pose.yaml", photos, work), {}),
        "seeded-yolo12n": (seeded("yolo12n.yaml", photos, work), {}),
        "seeded-yolo26n-obb": (seeded("yolo26n-obb.yaml", photos, work), {"nms": False}),
        "seeded-yolov10n": (seeded("yolov10n.yaml", photos, work), {"nms": False}),
        "seeded-yolo26n-seg": (seeded("yolo26n-seg.yaml", photos, work), {"nms": False}),
        "seeded-yolo11n-one-channel": (seeded("yolo11n.yaml", photos, work, channels=1), {}),
    }
    for name, (weights, options) in exports.items():
        for width, height in OTHER_SIZES:
            other = YOLO(weights).export(format="onnx", imgsz=[height, width], opset=17, **options)
            (folder := output / f"{width}x{height}").mkdir(exist_ok=True)
            Path(other).replace(folder / f"{name}.onnx")
        model = YOLO(weights)
        path = Path(model.export(format="onnx", imgsz=SIZE, opset=17, **options)).replace(
            output / f"{name}.onnx"
        )
        exported, results = YOLO(path, model.task), []
        for photo in photos:
            picture = cv2.imread(str(photo))
            picture = (
                cv2.cvtColor(picture, cv2.COLOR_BGR2GRAY)[..., None]
                if "one-channel" in name
                else picture
            )
            settings = {
                "imgsz": SIZE,
                "conf": 0.25,
                "iou": 0.45,
                "retina_masks": True,
                "rect": False,
            }
            results += entries(exported(picture, verbose=False, **settings)[0], photo.name)
        reference = {"pictures": [photo.name for photo in photos], "results": results}
        path.with_suffix(".json").write_text(json.dumps(reference))
        print(f"{name}: {len(results)} detections")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:3]))

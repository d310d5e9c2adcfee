"""Train the smoke-test model on the generated scene and write yolo_trt_ros/sample/shapes.onnx.

Needs torch and onnx. From the repository root: python -m tools.train_sample_model
"""

from __future__ import annotations

import cv2
import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import CLASS_NAMES, Scene, Shape, render

WIDTH, HEIGHT = 256, 192
STRIDES = (8, 16, 32)
PROTOTYPES = 16
STEPS, BATCH = 3000, 8


def block(inputs: int, outputs: int, stride: int = 1, size: int = 3) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU())


def doubled(features: Tensor) -> Tensor:
    return functional.interpolate(features, scale_factor=2.0)


def cell_table() -> Tensor:
    """Rows x, y and stride of every cell, in output order."""
    cells = [
        ((x + 0.5) * stride, (y + 0.5) * stride, stride)
        for stride in STRIDES
        for y in range(HEIGHT // stride)
        for x in range(WIDTH // stride)
    ]
    return torch.tensor(cells).T.contiguous()


CELLS = cell_table()


class Network(nn.Module):
    """An anchor-free segmenter with the output contract of YOLOv8-seg."""

    def __init__(self) -> None:
        super().__init__()
        self.down4 = nn.Sequential(block(3, 8, 2), block(8, 16, 2))
        self.down8 = nn.Sequential(block(16, 32, 2), block(32, 32))
        self.down16 = nn.Sequential(block(32, 48, 2), block(48, 48))
        self.down32 = nn.Sequential(block(48, 48, 2), block(48, 48))
        self.up16 = nn.Sequential(block(96, 48, size=1), block(48, 48))
        self.up8 = nn.Sequential(block(80, 32, size=1), block(32, 32))
        self.prototypes = nn.Sequential(block(48, 16, size=1), nn.Conv2d(16, PROTOTYPES, 3, 1, 1))
        columns = 4 + len(CLASS_NAMES) + PROTOTYPES
        self.heads = nn.ModuleList(nn.Conv2d(width, columns, 1) for width in (32, 48, 48))

    def forward(self, images: Tensor) -> tuple[Tensor, Tensor]:
        at4 = self.down4(images)
        at8 = self.down8(at4)
        at16 = self.down16(at8)
        at32 = self.down32(at16)
        at16 = self.up16(torch.cat([at16, doubled(at32)], 1))
        at8 = self.up8(torch.cat([at8, doubled(at16)], 1))
        levels = zip_equal(self.heads, (at8, at16, at32))
        raw = torch.cat([head(features).flatten(2) for head, features in levels], 2)
        offset, size, classes, coefficients = raw.split([2, 2, len(CLASS_NAMES), PROTOTYPES], 1)
        centre = CELLS[:2] + offset * CELLS[2]
        size = size.exp() * (4 * CELLS[2])
        rows = torch.cat([centre, size, (classes - 4).sigmoid(), coefficients], 1)
        return rows, self.prototypes(torch.cat([at4, doubled(at8)], 1))


def random_scene(random: np.random.Generator) -> Scene:
    shapes: list[Shape] = []
    for _ in range(random.integers(0, 8)):
        radius = float(np.exp(random.uniform(np.log(7), np.log(55))))
        centre = (random.uniform(4, WIDTH - 4), random.uniform(4, HEIGHT - 4))
        colour = random.integers(0, 256, 3)
        colour[random.integers(3)] = random.integers(190, 246)
        if all(np.hypot(*np.subtract(centre, s.centre)) > radius + s.radius for s in shapes):
            shapes.append(Shape(int(random.integers(3)), centre, radius, tuple(colour)))
    scene = render(shapes, WIDTH, HEIGHT, int(random.integers(1 << 30)))
    if random.random() < 0.4:  # letterbox bars, where they hide nothing
        free = ~scene.masks.any((0, 2))
        bar = random.integers(8, 60)
        scene.picture[:bar][free[:bar]] = 114
        scene.picture[-bar:][free[-bar:]] = 114
    return scene


def scene_loss(rows: Tensor, prototypes: Tensor, scene: Scene) -> Tensor:
    wanted_scores = torch.zeros(len(CLASS_NAMES), CELLS.shape[1])
    loss = torch.zeros(())
    for class_id, corners, mask in zip_equal(scene.class_ids, scene.boxes, scene.masks):
        box = torch.from_numpy(corners)
        centre, size = (box[:2] + box[2:])[:, None] / 2, (box[2:] - box[:2])[:, None]
        if size.min() < 4:
            continue
        stride = 8 if size.max() < 56 else 16
        near = ((CELLS[:2] - centre).abs().amax(0) <= stride) & (CELLS[2] == stride)
        wanted_scores[class_id, near] = 1
        found = rows[:, near]
        loss = loss + 4 * ((found[:4] - torch.cat([centre, size])).abs() / size.max()).sum(0).mean()
        coverage = cv2.resize(mask.astype(np.float32), None, None, 0.25, 0.25, cv2.INTER_AREA)
        left, top, right, bottom = np.maximum(corners // 4 + (-1, -1, 2, 2), 0).astype(int)
        window = prototypes[:, top:bottom, left:right]
        logits = torch.einsum("kn,khw->nhw", found[-PROTOTYPES:], window)
        wanted = torch.from_numpy(coverage[top:bottom, left:right]).expand_as(logits)
        loss = loss + 3 * functional.binary_cross_entropy_with_logits(logits, wanted)
    scores = rows[4:-PROTOTYPES]
    return loss + functional.binary_cross_entropy(scores, wanted_scores, reduction="sum") / 4


def train() -> Network:
    torch.manual_seed(0)
    random = np.random.default_rng(0)
    network = Network()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 6e-3, total_steps=STEPS)
    for step in range(STEPS):
        scenes = [random_scene(random) for _ in range(BATCH)]
        pictures = np.stack([scene.picture[..., ::-1] for scene in scenes])
        rows, prototypes = network(torch.from_numpy(pictures).permute(0, 3, 1, 2) / 255)
        loss = torch.stack(list(map(scene_loss, rows, prototypes, scenes))).mean()
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(network.parameters(), 10)
        optimiser.step()
        schedule.step()
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.3f}", flush=True)
    return network.eval()


def export(network: Network) -> None:
    torch.onnx.export(
        network,
        (torch.zeros(1, 3, HEIGHT, WIDTH),),
        SAMPLE_MODEL,
        input_names=["images"],
        output_names=["output0", "output1"],
        opset_version=17,
        dynamo=False,
    )
    model = onnx.load(SAMPLE_MODEL)
    metadata = {"task": "segment", "names": repr(dict(enumerate(CLASS_NAMES))), "stride": "32"}
    onnx.helper.set_model_props(model, metadata)
    onnx.save(model, SAMPLE_MODEL)


if __name__ == "__main__":
    export(train())

"""`export-prompted`, against `transformers`."""

import cv2
import numpy as np
import onnx
import pytest

from support.prompted import tiny_owl
from yolo_trt_ros import Detector
from yolo_trt_ros.sample.scene import moving_scene

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("family", ["OwlViT", "Owlv2"])
def test_a_tiny_owl_gives_what_transformers_gives(family, cli, tmp_path, backend):
    model, tokenizer = tiny_owl(tmp_path / "checkpoint", family)
    import torch
    import transformers

    assert cli("export-prompted", tmp_path / "checkpoint", "-o", tmp_path / "out")[0] == 0
    # OWLv2 blurs before it shrinks, and we do not; so its picture is only padded.
    picture = moving_scene(1).picture
    picture = cv2.resize(picture, (96, 72)) if family == "Owlv2" else picture
    words, (height, width) = ["Tote", "red box", "a cat"], picture.shape[:2]
    feeder = getattr(transformers, f"{family}ImageProcessorPil")
    pixels = feeder(size={"height": 96, "width": 96})(picture[..., ::-1], return_tensors="pt")
    text = tokenizer([f"a photo of a {word}" for word in words], padding=True, return_tensors="pt")
    with torch.no_grad():
        theirs = model(**pixels, **text)
    scores, boxes = theirs.logits[0].sigmoid().numpy(), theirs.pred_boxes[0].numpy()
    corners = np.hstack([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2])
    corners = corners * ((width, width if family == "Owlv2" else height) * 2)
    corners = corners.clip(0, (width, height) * 2)
    settings = (
        {"prompts": words, "precision": "fp32"} if backend == "tensorrt" else {"prompts": words}
    )
    detector = Detector(tmp_path / "out/model.yaml", backend, score_threshold=0.05, **settings)
    (ours,) = detector.detect([picture])
    rows = abs(ours.boxes[:, None] - corners).sum(2).argmin(1)
    assert len(set(rows)) > 15 and np.ptp(scores) > 0.2
    np.testing.assert_allclose(ours.boxes, corners[rows], atol=0.005 * width)
    np.testing.assert_allclose(ours.scores, scores[rows, ours.class_ids], atol=0.005)


def test_at_fp16_a_transformers_body_is_half_and_its_heads_are_not(cli, tmp_path):
    tiny_owl(tmp_path / "checkpoint", "OwlViT")
    assert cli("export-prompted", tmp_path / "checkpoint", "-o", tmp_path / "out")[0] == 0
    code, _, warnings = cli("convert", tmp_path / "out/model.yaml", "-o", tmp_path / "half.onnx")
    assert code == 0 and "FP32" not in warnings
    graph = onnx.load(tmp_path / "half.onnx").graph
    weights = {each.name: each for each in graph.initializer}
    halves = [
        weights[node.input[1]].data_type == onnx.TensorProto.FLOAT16
        for node in graph.node
        if node.op_type == "MatMul" and node.input[1] in weights
    ]
    # Each of the two layers has six matrices; the class head and the box head have three each.
    assert halves == [True] * 12 + [False] * 6


def test_another_kind_of_model_is_refused(cli, tmp_path):
    pytest.importorskip("transformers").BertConfig().save_pretrained(tmp_path / "bert")
    code, _, errors = cli("export-prompted", tmp_path / "bert", "-o", tmp_path / "out")
    assert code == 2 and "it is a bert" in errors and not (tmp_path / "out").exists()

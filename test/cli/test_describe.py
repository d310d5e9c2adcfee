"""yolo_trt describe"""

import json

import cv2
import numpy as np
import onnx
import pytest
import yaml

from support.planted import V5_ANCHORS
from support.rearranged import IMAGENET
from support.reference import agreement, detect_photos, expected_results
from support.scenes import assert_finds_scene
from support.surgery import Surgery
from yolo_trt_ros import Detector
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene

LETTERBOX, STRETCHED_BGR = ("rgb", "letterbox", 1 / 255, 0), ("bgr", "stretch", 1 / 255, 0)
STRETCHED, YOLOX = ("rgb", "stretch", 1 / 255, 0), ("bgr", "top_left", 1, 0)
# As the files' own frameworks and demos have it.
REAL_MODELS = {
    "models/yolo-fastest-1.1.cfg": ("darknet detect", STRETCHED),
    "models/yolo11n-pose.onnx": ("yolov8 pose", LETTERBOX),
    "models/yolo11n.onnx": ("yolov8 detect", LETTERBOX),
    "models/yolo26n.onnx": ("end_to_end detect", LETTERBOX),
    "models/yolov5n-fp16.tflite": ("yolov5 detect", LETTERBOX),
    "models/yolov5n-seg-int8.tflite": ("yolov5 segment", LETTERBOX),
    "models/yolov5n-seg.onnx": ("yolov5 segment", LETTERBOX),
    "models/yolov5n.onnx": ("yolov5 detect", LETTERBOX),
    "models/yolov8n-seg.onnx": ("yolov8 segment", LETTERBOX),
    "models/yolov8n-seg_int8.tflite": ("yolov8 segment", LETTERBOX),
    "models/yolox_nano.onnx": ("yolox detect", YOLOX),
    "models/yolox_nano_float16_quantize.tflite": ("yolox detect", YOLOX),
    "strangers/FastestDet.onnx": ("fastest_det detect", STRETCHED_BGR),
    "strangers/deimv2_hgnetv2_atto_coco.onnx": ("detr detect", STRETCHED),
    "strangers/nanodet_m_320.onnx": ("nanodet detect", ("bgr", "darknet_letterbox", 1, 103.53)),
    "strangers/v5Lite-e-sim-320.onnx": ("yolov5_lite detect", STRETCHED),
    "strangers/yolo-fastestv2.onnx": ("fastest_v2 detect", STRETCHED_BGR),
    "strangers/yolov8n_256_quant_pc_uf_pose_coco-st.tflite": ("yolov8 pose", LETTERBOX),
}


def described(cli, model, pictures, output, *flags):
    code, table, errors = cli("describe", model, pictures, "-o", output, *flags)
    assert code == 0, table + errors
    return yaml.safe_load(output.read_text())


@pytest.mark.parametrize("name", REAL_MODELS)
def test_it_picks_the_right_choice_for_each_real_model(cli, data, tmp_path, caplog, name):
    if name.endswith(".tflite"):
        pytest.importorskip("ai_edge_litert")
    count = 10 if "strangers" in name else 5  # to be quick
    small = ("--input-size", "416x416") * (
        name.startswith(("models/yolov", "models/yolo11")) and name.endswith(".onnx")
    )
    flags = ("--max-pictures", count, *small)
    said = described(cli, data / name, data / "calibration-photos", tmp_path / "m.yaml", *flags)
    scale = 1 / 255 if said["scale"] == "1/255" else said["scale"]
    fed = (said["color"], said["resize"], scale, said["mean"][0])
    assert (f"{said['layout']} {said['task']}", fed) == REAL_MODELS[name]
    assert "anchors" not in said
    Detector(tmp_path / "m.yaml", "litert" if name.endswith(".tflite") else "onnxruntime")
    assert "has no effect" not in caplog.text


def test_a_few_pictures_do_not_overrule_the_familys_colour_order(cli, data, tmp_path):
    model, pictures = data / "models/yolo11n.onnx", data / "calibration-photos"
    written = described(cli, model, pictures, tmp_path / "m.yaml", "--max-pictures", 3)
    assert written["color"] == "rgb"


def test_it_finds_a_colour_order_and_a_range_that_the_family_does_not_have(
    cli, data, photos, tmp_path
):
    graph = Surgery(data / "strangers/yolo-fastestv2.onnx")

    def plain(rgb):
        return graph.Gather(graph.Add(graph.Mul(rgb, IMAGENET[1]), IMAGENET[0]), [2, 1, 0], axis=1)

    graph.feed("input", through=plain)
    model = graph.save(tmp_path / "m.onnx", {"794": "794", "796": "796"})
    described(cli, model, data / "calibration-photos", tmp_path / "m.yaml")
    expected = json.loads((data / "strangers/expected/yolo-fastestv2.json").read_text())
    assert (
        agreement(
            detect_photos(Detector(tmp_path / "m.yaml", "onnxruntime"), photos), expected
        ).share
        >= 0.99
    )


def test_it_answers_what_a_refusal_asks(cli, data, photos, tmp_path):
    model = onnx.load(data / "models/yolov5n.onnx")
    del model.graph.output[0]
    onnx.save(model, tmp_path / "raw.onnx")
    assert "yolo_trt describe" in cli("inspect", tmp_path / "raw.onnx")[2]
    said = described(
        cli,
        tmp_path / "raw.onnx",
        data / "calibration-photos",
        tmp_path / "m.yaml",
        "--max-pictures",
        10,
    )
    assert said["anchors"] == V5_ANCHORS and said["model"] == "raw.onnx"
    expected = [e for e in expected_results(data, "yolov5n") if e["file_name"] <= photos[9].name]
    assert (
        agreement(
            detect_photos(Detector(tmp_path / "m.yaml", "onnxruntime"), photos[:10]), expected
        ).share
        >= 0.99
    )


def test_it_keeps_what_the_user_said_and_draws_a_sheet(cli, scenes, tmp_path):
    (tmp_path / "names.txt").write_text("Ball\nKiste\nno\n")
    (tmp_path / "d.yaml").write_text("resize: stretch\nnames: names.txt\n")
    output = tmp_path / "new/m.yaml"
    assert (
        described(cli, SAMPLE_MODEL, scenes, output, "--description", tmp_path / "d.yaml")["resize"]
        == "stretch"
    )
    detector, scene = Detector(output, "onnxruntime"), moving_scene(0.4)
    (result,) = detector.detect([scene.picture])
    assert_finds_scene(scene, result.class_ids, result.boxes)
    assert detector.class_names == ("Ball", "Kiste", "no")
    assert cv2.imread(str(tmp_path / "new/m.overlay.jpg")).shape == (4 * 326, 1600, 3)


def test_pictures_without_objects_are_refused(cli, tmp_path):
    cv2.imwrite(str(tmp_path / "grey.png"), np.full((90, 120, 3), 114, np.uint8))
    code, _, errors = cli(
        "describe", SAMPLE_MODEL, tmp_path / "grey.png", "-o", tmp_path / "m.yaml"
    )
    assert code == 2 and "give pictures that show" in errors
    assert [path.name for path in tmp_path.iterdir()] == ["grey.png"]

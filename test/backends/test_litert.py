"""TFLite files, and delegates that crash."""

import json
import shutil
import subprocess
import zipfile

import cv2
import numpy as np
import pytest

from support.reference import agreement, detect_photos, expected_results
from support.yolox import yolox_entries
from yolo_trt_ros import Detector
from yolo_trt_ros.backends.litert import LiteRtNetwork, widened

litert = pytest.importorskip("ai_edge_litert.interpreter")

# A real external delegate. It takes no layer, except to crash in one's first inference.
DELEGATE = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
typedef struct { int size; int data[1]; } Nodes;
typedef struct { void *init, *free, *prepare; int (*invoke)(void*, void*); void* profiling; int code;
                 const char* name; int version; void* external; void* async; unsigned long inplace; } Registration;
typedef struct { size_t tensors_size; int (*plan)(void*, Nodes**); void *tensors, *impl, *resize, *report, *add, *node;
                 int (*replace)(void*, Registration, const Nodes*, void*); } Context;
typedef struct { void* data; int (*prepare)(Context*, void*); void* rest[8]; } Delegate;

static void crash_at(const char* point) { if (!strcmp(point, POINT)) *(volatile int*)0 = 1; }
__attribute__((constructor)) static void on_load(void) { crash_at("load"); }
static int invoke(void* context, void* node) { fputs("invoked\n", fopen(NOTES, "a")); fflush(0); crash_at("inference"); return 0; }
static int prepare(Context* context, void* delegate) {
  crash_at("build");
  if (strcmp(POINT, "inference")) return 0;
  Nodes* all;
  context->plan(context, &all);
  Nodes last = {1, {all->data[all->size - 1]}};
  return context->replace(context, (Registration){.invoke = invoke, .name = "crashing", .version = 1}, &last, delegate);
}
Delegate* tflite_plugin_create_delegate(char** keys, char** values, size_t count, void* report) {
  FILE* notes = fopen(NOTES, "a");
  for (size_t i = 0; i < count; ++i) fprintf(notes, "%s=%s\n", keys[i], values[i]);
  fclose(notes);
  crash_at("create");
  Delegate* delegate = calloc(1, sizeof(Delegate));
  delegate->prepare = prepare;
  return delegate;
}
void tflite_plugin_destroy_delegate(Delegate* delegate) { free(delegate); }
"""


def runner(path):
    """Real values in and out, by the quantisation that the file declares."""
    interpreter = litert.Interpreter(str(path))
    interpreter.allocate_tensors()
    (given,) = interpreter.get_input_details()

    def run(images):
        scale, zero = given["quantization"]
        interpreter.set_tensor(
            given["index"],
            (np.rint(images / scale + zero) if scale else images).astype(given["dtype"]),
        )
        interpreter.invoke()
        output = next(d for d in interpreter.get_output_details() if len(d["shape"]) == 3)
        scale, zero = output["quantization"]
        return (interpreter.get_tensor(output["index"]).astype(np.float32) - zero) * np.float32(
            scale or 1
        )

    return run


def test_fp16_yolov5_matches_the_framework(data, photos):
    found = detect_photos(Detector(data / "models/yolov5n-fp16.tflite"), photos)
    assert agreement(found, expected_results(data, "yolov5n")).share >= 0.99


def test_fp16_yolox_matches_its_published_arithmetic(data, photos):
    path = data / "models/yolox_nano_float16_quantize.tflite"
    run = runner(path)
    assert (
        agreement(
            detect_photos(Detector(path), photos),
            [e for p in photos for e in yolox_entries(run, p)],
        ).share
        >= 0.99
    )


@pytest.mark.parametrize("name", ["yolov8n-seg_int8", "yolov5n-seg-int8"])
def test_int8_files_match_a_plain_reading_of_the_same_tensors(data, photos, name):
    path, expected, found = data / f"models/{name}.tflite", [], []
    run, detector = runner(path), Detector(path, iou_threshold=1.0, max_detections=3000)
    for photo in photos[:6]:
        picture = cv2.resize(cv2.imread(str(photo)), (640, 640))
        rows = run(picture[None, ..., ::-1] / np.float32(255))[0]
        rows = rows.T if "v8" in name else rows
        scores = rows[:, 4:84] if "v8" in name else rows[:, 5:85] * rows[:, 4:5]
        kept = scores.max(1) > 0.25
        corners = (
            np.hstack([rows[:, :2] - abs(rows[:, 2:4]) / 2, rows[:, :2] + abs(rows[:, 2:4]) / 2])
            * 640
        ).clip(0, 640)
        order = np.argsort(-scores.max(1)[kept], kind="stable")[:3000]
        (result,) = detector.detect([picture])
        expected += np.column_stack([corners, scores.max(1), scores.argmax(1)])[kept][
            order
        ].tolist()
        found += np.column_stack([result.boxes, result.scores, result.class_ids]).tolist()
        assert result.instance_mask.shape == (640, 640)
    assert len(found) == len(expected) > 50
    assert (abs(np.subtract(found, expected)).max(1) < 0.01).mean() >= 0.99


def test_the_masks_of_the_int8_file_are_the_frameworks(data, photos):
    found = detect_photos(Detector(data / "models/yolov8n-seg_int8.tflite"), photos[:10])
    assert agreement(found, expected_results(data, "yolov8n-seg")).mean_mask_iou >= 0.95


@pytest.mark.parametrize(
    ("member", "write"), [("metadata.json", json.dumps), ("temp_meta.txt", repr)]
)
def test_names_come_from_the_appended_metadata(data, tmp_path, member, write):
    path = shutil.copyfile(data / "models/yolov5n-fp16.tflite", tmp_path / "m.tflite")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr(member, write({"names": {k: f"thing {k}" for k in range(80)}}))
    assert Detector(path).class_names[79] == "thing 79"


@pytest.mark.parametrize("point", ["load", "create", "build", "inference", "never"])
def test_a_crashing_delegate_is_named_and_left_out(data, photos, tmp_path, caplog, point):
    (tmp_path / "delegate.c").write_text(DELEGATE)
    library, notes = tmp_path / "libtestDelegate.so", tmp_path / "notes"
    subprocess.run(
        [
            "cc",
            "-shared",
            "-fPIC",
            f'-DPOINT="{point}"',
            f'-DNOTES="{notes}"',
            "-o",
            library,
            tmp_path / "delegate.c",
        ],
        check=True,
    )
    options = {"backends": "GpuAcc,CpuAcc,CpuRef", "reduce-fp32-to-fp16": True}
    with caplog.at_level("INFO"):
        detector = Detector(
            data / "models/yolox_nano_float16_quantize.tflite",
            delegate=str(library),
            delegate_options=options,
        )
    assert len(detector.detect([cv2.imread(str(photos[1]))])[0]) > 3
    if point == "never":
        assert "using the delegate" in caplog.text
        assert notes.read_text() == "backends=GpuAcc,CpuAcc,CpuRef\nreduce-fp32-to-fp16=true\n" * 2
    else:
        assert "libtestDelegate.so crashed (SIGSEGV)" in caplog.text
        assert point != "inference" or "invoked" in notes.read_text()


def test_a_missing_delegate_is_named(data, caplog):
    Detector(data / "models/yolov5n-seg-int8.tflite", delegate="libarmnnDelegate.so")
    assert "libarmnnDelegate.so failed" in caplog.text and "FP16" not in caplog.text


@pytest.mark.parametrize("name", ["yolov5n-fp16", "yolox_nano_float16_quantize"])
def test_widened_weights_give_the_same_outputs(data, name):
    from ai_edge_litert.interpreter import Interpreter

    content, outputs = (data / f"models/{name}.tflite").read_bytes(), []
    for file, has_halves in ((content, True), (widened(content), False)):
        (interpreter := Interpreter(model_content=file)).allocate_tensors()
        assert any(t["dtype"] == np.float16 for t in interpreter.get_tensor_details()) == has_halves
        (image,), (output,) = interpreter.get_input_details(), interpreter.get_output_details()
        interpreter.set_tensor(
            image["index"], np.random.default_rng(0).random(image["shape"], "f4")
        )
        interpreter.invoke()
        outputs.append(interpreter.get_tensor(output["index"]))
    np.testing.assert_allclose(*outputs, atol=1e-4)


def test_a_delegate_sees_no_half_weights(data, tmp_path):
    (tmp_path / "delegate.c").write_text(DELEGATE)
    flags = ['-DPOINT="never"', f'-DNOTES="{tmp_path}/notes"', "-o", library := tmp_path / "d.so"]
    subprocess.run(["cc", "-shared", "-fPIC", *flags, tmp_path / "delegate.c"], check=True)
    network = LiteRtNetwork(data / "models/yolov5n-fp16.tflite", delegate=(str(library), {}))
    assert not any(t["dtype"] == np.float16 for t in network._interpreter.get_tensor_details())
    assert widened(plain := (data / "models/yolov8n-seg_int8.tflite").read_bytes()) is plain

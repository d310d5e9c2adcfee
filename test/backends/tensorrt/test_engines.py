"""Engines of every I/O type, their files, and the Detector's life cycle on the GPU."""

import json
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from support.graphs import engine_as_is, naive_fp16, with_dynamic_batch, with_io, without_metadata
from support.reference import agreement, detect_photos
from support.scenes import assert_finds_scene
from yolo_trt_ros import Detector
from yolo_trt_ros.backends.tensorrt.versions import import_tensorrt, why_no_dla
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene

pytestmark = pytest.mark.gpu
SCENE = moving_scene(1)


def python(script, *arguments, **options):
    return subprocess.run(
        [sys.executable, "-c", script, *map(str, arguments)],
        capture_output=True,
        text=True,
        **options,
    )


@pytest.fixture(scope="module")
def engine(tmp_path_factory):
    from yolo_trt_ros.cli.main import main

    path = tmp_path_factory.mktemp("built") / "shapes.engine"
    assert main(["build", str(SAMPLE_MODEL), "-o", str(path)]) == 0
    return path


@pytest.mark.parametrize(
    ("input_dtype", "output_dtypes", "channels_last"),
    [(np.float16, (np.float32, np.float16), False), (np.uint8, (np.float16, np.float32), True)],
)
def test_mixed_io_engines_agree_with_the_cpu_path(
    data, photos, tmp_path, input_dtype, output_dtypes, channels_last
):
    source = data / "models/yolov8n-seg.onnx"
    graph = with_io(
        source, tmp_path / "mixed.onnx", input_dtype, output_dtypes, channels_last, reverse=True
    )
    with Detector(engine_as_is(graph)) as detector:
        tensors = detector._loaded.model
        assert tensors.input.dtype == input_dtype
        assert [tensors.outputs[f"output{k}_io"].dtype for k in (0, 1)] == list(output_dtypes)
        found = detect_photos(detector, photos[:20])
    outcome = agreement(found, detect_photos(Detector(source, "onnxruntime"), photos[:20]))
    assert outcome.share >= 0.98 and outcome.mean_mask_iou >= 0.97


def test_a_half_export_of_yolov5_seg_gives_the_fp32_engines_detections(data, photos, tmp_path):
    source = data / "models/yolov5n-seg.onnx"
    half = Detector(engine_as_is(naive_fp16(source, tmp_path / "half.onnx")))
    assert {tensor.dtype.name for tensor in half._loaded.model.outputs.values()} == {"float16"}
    outcome = agreement(
        detect_photos(half, photos), detect_photos(Detector(source, precision="fp32"), photos)
    )
    assert outcome.share >= 0.95 and outcome.mean_mask_iou >= 0.95


def test_an_ultralytics_header_gives_names_size_and_task(tmp_path):
    header = {
        "task": "segment",
        "imgsz": [192, 256],
        "names": {"0": "Ball", "1": "Kiste", "2": "Kegel"},
        "args": {"nms": False},
    }
    detector = Detector(
        engine_as_is(without_metadata(SAMPLE_MODEL, tmp_path / "bare.onnx"), header)
    )
    (result,) = detector.detect([SCENE.picture])
    assert sorted(result.labels) == ["Ball", "Kegel", "Kiste"]
    assert_finds_scene(SCENE, result.class_ids, result.boxes, result.masks)


def test_one_graph_on_a_non_blocking_stream_and_the_same_result_every_time(engine):
    from yolo_trt_ros.gpu.bindings import cuda_module
    from yolo_trt_ros.gpu.context import in_context

    detector, driver = Detector(engine), cuda_module("driver")
    runner = detector._loaded.runner
    assert all(slot.graphs for slot in runner.slots)
    assert in_context(driver.cuStreamGetFlags)(runner.network.stream.handle)[1] == 1
    first, *others = detector.detect([SCENE.picture] * 50)
    for other in others:
        assert (other.boxes == first.boxes).all() and (
            other.instance_mask == first.instance_mask
        ).all()


def test_a_mask_from_another_thread_that_is_held_until_exit_causes_no_warning(engine):
    script = """
import sys, numpy
from concurrent.futures import ThreadPoolExecutor
from yolo_trt_ros import Detector

detector = ThreadPoolExecutor().submit(Detector, sys.argv[1]).result()
mask = detector.detect([numpy.zeros((48, 64, 3), "uint8")])[0].instance_mask
"""
    done = python(script, engine)
    assert (done.returncode, done.stderr) == (0, "")


def test_no_allocation_after_the_first_frames(engine, monkeypatch):
    from yolo_trt_ros.gpu import memory

    detector = Detector(engine)
    held = detector.detect([SCENE.picture] * 8)
    for name in ("DeviceBuffer", "PinnedBuffer"):
        monkeypatch.setattr(getattr(memory, name), "__init__", lambda *_: pytest.fail("allocated"))
    held += detector.detect([SCENE.picture, SCENE.picture[:200, :300]] * 20)
    assert len(held) == 48


def test_threads_share_a_detector_and_others_load_meanwhile(engine):
    detector = Detector(engine)

    def work(index):
        if index % 16 == 0:
            Detector(engine).close()
        scene = moving_scene(index)
        (result,) = detector.detect([scene.picture])
        assert_finds_scene(scene, result.class_ids, result.boxes, result.masks)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(64)))
        pool.submit(detector.close).result()


INTERRUPTED = """
import signal, sys, threading
from yolo_trt_ros import Detector
from yolo_trt_ros.sample.scene import moving_scene

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
detector, picture = Detector(sys.argv[1]), moving_scene(0).picture
kept = []
threading.Thread(target=lambda: kept.extend(detector.detect([picture]))).start()
for _ in range(40):
    try:
        print(flush=True)
        while True:
            detector.detect([picture] * 3)
    except KeyboardInterrupt:
        assert len(detector.detect([picture])[0]) == 3
"""


def test_ctrl_c_in_mid_frame_leaves_it_usable_and_exits_cleanly(engine):
    with subprocess.Popen(
        [sys.executable, "-c", INTERRUPTED, engine], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as process:
        for index, _ in enumerate(process.stdout):
            time.sleep(0.02 + index * 1e-4)
            process.send_signal(signal.SIGINT)
        errors = process.stderr.read()
    assert (process.returncode, errors) == (0, b"")


@pytest.mark.parametrize("cached", [False, True])
def test_an_engine_runs_without_importing_onnx(engine, cached):
    script = (
        "import sys, numpy; from yolo_trt_ros import Detector\n"
        "Detector(sys.argv[1]).detect([numpy.zeros((9, 9, 3), 'uint8')])\n"
        "print(sorted({'onnx', 'onnxruntime', 'torch'} & set(sys.modules)))"
    )
    done = python(script, SAMPLE_MODEL if cached else engine)
    assert (done.stdout, done.stderr) == ("[]\n", "")


@pytest.mark.parametrize("module", ["pycuda", "cuda", "tensorrt_rtx_libs tensorrt_rtx tensorrt"])
def test_with_a_gpu_a_missing_library_stops_start_up_and_names_the_fix(module):
    script = "import sys; sys.modules.update(dict.fromkeys(sys.argv[1].split())); from yolo_trt_ros.cli.main import main; sys.exit(main(['bench', sys.argv[2]]))"
    done = python(script, module, SAMPLE_MODEL)
    assert done.returncode == 2 and done.stderr.count("\n") == 1
    assert "there is an NVIDIA GPU" in done.stderr and "install" in done.stderr


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda plan: b"not a plan at all" * 100, "no TensorRT engine"),
        (lambda plan: plan[: len(plan) // 2], "cut short|damaged"),
        (lambda plan: plan[:8] + bytes([plan[8] ^ 0x11]) + plan[9:], "another TensorRT|damaged"),
    ],
)
def test_an_engine_that_cannot_load_gets_its_cause_and_the_command(engine, tmp_path, damage, cause):
    path = tmp_path / "theirs.engine"
    path.write_bytes(content := damage(engine.read_bytes()))
    with pytest.raises(ValueError, match=f"({cause}).*yolo_trt build"):
        Detector(path)
    assert path.read_bytes() == content


def test_build_reports_what_it_built_and_never_overwrites_the_users_engine(engine, tmp_path, cli):
    record = json.loads(engine.with_suffix(".engine.json").read_text())
    assert (record["yolo_trt_ros_record"], record["convolutions"]) == (1, {"fp16": 1.0})
    code, output, _ = cli("inspect", engine)
    assert code == 0 and "100% fp16" in output and "ball, crate, cone" in output
    (tmp_path / "theirs.engine").write_bytes(b"theirs")
    assert cli("build", SAMPLE_MODEL, "-o", tmp_path / "theirs.engine")[0] == 2
    assert (tmp_path / "theirs.engine").read_bytes() == b"theirs"


def test_a_missing_dla_and_a_missing_plugin_are_named(engine):
    with pytest.raises(ValueError, match=r"DLA core 3|has no DLA support"):
        Detector(SAMPLE_MODEL, dla_core=3)
    with pytest.raises(ValueError, match="libyolo_layer"):
        Detector(engine, plugin_libraries=["libyolo_layer.so"])


def test_a_size_profile_serves_every_size_within_it(tmp_path, cli):
    from onnx import TensorProto, helper

    from support.graphs import save_graph

    kernel, bias = np.zeros((6, 3, 32, 32), np.float32), np.array([0, 0, 0, 0, 3, 3], np.float32)
    nodes = [helper.make_node("Conv", ["images", "kernel", "bias"], ["head"], strides=[32, 32])]
    shapes = {"images": ["n", 3, "h", "w"], "head": ["n", 6, "gh", "gw"]}
    images, head = (
        helper.make_tensor_value_info(k, TensorProto.FLOAT, v) for k, v in shapes.items()
    )
    graph = save_graph(
        tmp_path / "dynamic.onnx", nodes, [images], [head], {"kernel": kernel, "bias": bias}
    )
    (tmp_path / "d.yaml").write_text("layout: darknet\nanchors: [[8, 8]]\n")
    flags = (
        "--description",
        tmp_path / "d.yaml",
        "--input-size",
        "128x96",
        "--min-size",
        "64x64",
        "--max-size",
        "256x256",
        "--batch",
        2,
        "--workspace-mb",
        256,
    )
    assert cli("build", graph, *flags, "-o", tmp_path / "d.engine")[0] == 0
    for size, cells in ((None, 12), ("64x64", 4), ("256x160", 40)):
        assert (
            len(Detector(tmp_path / "d.engine", input_size=size).detect([SCENE.picture])[0])
            == cells
        )
    with pytest.raises(ValueError, match="takes 64x64 to 256x256"):
        Detector(tmp_path / "d.engine", input_size=512)


def test_bench_gives_each_stage(engine, cli, tmp_path):
    assert cli("bench", engine, "--frames", 20, "--json", tmp_path / "b.json")[0] == 0
    figures = json.loads((tmp_path / "b.json").read_text())
    stages = figures["on_gpu_ms"]
    assert list(stages) == [
        "letterbox",
        "engine",
        "decode",
        "nms",
        "mask_logits",
        "paint_labels",
        "download",
    ]
    assert all(value > 0 for value in stages.values())
    assert set(figures["by_buffers"]) == {"mapped", "copied"}
    assert all(run["total_ms"] > 0 for run in figures["by_buffers"].values())


def test_an_engine_that_was_built_for_a_dla_is_not_captured(engine, tmp_path):
    """Only its record says so: the runtime takes a DLA core that is not there for a GPU's plan."""
    if reason := why_no_dla(import_tensorrt()):
        pytest.skip(reason)
    record = json.loads(engine.with_suffix(".engine.json").read_text())
    record["options"]["dla_core"] = 0
    (tmp_path / "m.engine.json").write_text(json.dumps(record))
    detector = Detector(shutil.copy(engine, tmp_path / "m.engine"))
    assert not any(slot.graphs for slot in detector._loaded.runner.slots)
    (result,) = detector.detect([SCENE.picture])
    assert_finds_scene(SCENE, result.class_ids, result.boxes, result.masks)


def test_a_batched_engine_runs_a_lone_frame_on_a_profile_of_its_own(tmp_path):
    detector = Detector(with_dynamic_batch(SAMPLE_MODEL, tmp_path / "m.onnx"), batch=5)
    contexts = detector._loaded.runner.network._contexts
    assert {size: c.active_optimization_profile for size, c in contexts.items()} == {1: 1, 5: 0}
    assert list(map(len, detector.detect([moving_scene(1).picture] * 6))) == [3] * 6

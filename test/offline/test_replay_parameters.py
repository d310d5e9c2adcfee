"""`replay --params-file`: the node's own file, with 3D."""

import subprocess
import sys
import tracemalloc
from pathlib import Path

import pytest
import yaml

from support.bags import read_results, rgbd_messages, write_bag, write_messages
from yolo_trt_ros.core.compat import zip_equal
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import CLASS_NAMES, moving_scene

ROOT = Path(__file__).parents[2]
SCENES = [moving_scene(k / 10, 320, 240) for k in range(10)]
PICTURES = [scene.picture for scene in SCENES]
RGBD = {"topic": "rgb/image", "depth_topic": "depth"}


@pytest.fixture
def replay(cli, tmp_path):
    """Gives the exit code and all that was said. The result is tmp_path / "out"."""

    def run(bag, *flags, text=None, **values):
        content = {"/**": {"ros__parameters": {"model": str(SAMPLE_MODEL), **values}}}
        (file := tmp_path / "params.yaml").write_text(text or yaml.safe_dump(content))
        code, *said = cli("replay", bag, "-o", tmp_path / "out", "--params-file", file, *flags)
        return code, "".join(said)

    return run


def labels(array):
    return sorted(d.results[0].hypothesis.class_id for d in array.detections)


@pytest.mark.parametrize(
    ("depth_lag", "flags"), [(0.004, []), (-0.015, []), (0.015, ["--no-masks"])]
)
@pytest.mark.slow
def test_every_frame_gets_3d_boxes_where_the_objects_are(replay, tmp_path, depth_lag, flags):
    bag = write_messages(tmp_path / "in", rgbd_messages(SCENES, depth_lag=depth_lag), "mcap")
    assert replay(bag, *flags, **RGBD)[0] == 0
    arrays = read_results(tmp_path / "out", "/yolo/detections_3d")
    for index, (array, scene) in enumerate(zip_equal(arrays, SCENES)):
        assert (array.header.stamp.sec, array.header.stamp.nanosec) == (100, index * 10**8)
        assert labels(array) == sorted(CLASS_NAMES)
        for detection in array.detections:
            lane = CLASS_NAMES.index(detection.results[0].hypothesis.class_id)
            z, (left, top, right, bottom) = 1.5 + lane, scene.boxes[lane]
            x, y = (left + right - 1) / 2 - 160, (top + bottom - 1) / 2 - 120
            centre = detection.bbox.center.position
            expected = (x / 300 * z, y / 310 * z, z)
            assert (centre.x, centre.y, centre.z) == pytest.approx(expected, abs=0.04)
    assert [len(m.markers) for m in read_results(tmp_path / "out", "/yolo/markers")] == [7] * 10


def test_frames_without_depth_are_counted_and_the_cause_is_said_once(replay, tmp_path):
    bag = write_messages(tmp_path / "in", rgbd_messages(SCENES, depth_lag=0.05))
    code, said = replay(bag, **RGBD)
    assert code == 0 and "10 frames, 30 detections; 10 without 3D" in said
    assert said.count("the nearest depth image on /depth is 0.050 s from the image") == 1


@pytest.mark.slow
def test_max_rate_counts_in_the_bags_time_and_the_depth_between_is_not_hoarded(replay, tmp_path):
    scenes, peaks = SCENES[:1] * 400, []
    for count in (100, 400):
        bag = write_messages(tmp_path / f"in{count}", rgbd_messages(scenes[:count]), "mcap")
        tracemalloc.start()
        code, said = replay(bag, "-o", tmp_path / f"out{count}", max_rate=0.05, **RGBD)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    # The second frame may come half a period early.
    assert code == 0 and "3 frames, 9 detections; skipped 397 (max_rate)" in said
    arrays = read_results(tmp_path / "out400", "/yolo/detections_3d")
    assert [array.header.stamp.sec for array in arrays] == [100, 110, 130]
    assert peaks[1] < peaks[0] + 40 * scenes[0].depth.nbytes


def test_flags_override_the_file_and_leave_the_rest_of_it(replay, tmp_path):
    bag = write_bag(tmp_path / "in", PICTURES[:1])
    values = {"score_threshold": 1.0, "classes": ["ball", "cone"], "tracking": True}
    values.update({"class_id_format": "index", "class_thresholds": {"ball": 1.0, "cone": 1.0}})
    flags = ("--score", 0.5, "--class-threshold", "cone=0.5", "--no-tracking")
    assert replay(bag, *flags, **values)[0] == 0
    (array,), (info,) = (
        read_results(tmp_path / "out", f"/yolo/{t}") for t in ("detections", "label_info")
    )
    assert (labels(array), array.detections[0].id, info.threshold) == (["2"], "", 0.5)


@pytest.mark.parametrize("name", ["default", "rgbd"])
def test_the_shipped_files_serve_with_a_model_on_the_command_line(cli, tmp_path, name):
    camera = "/camera/camera"
    image, depth = f"{camera}/color/image_raw", f"{camera}/aligned_depth_to_color/image_raw"
    messages = [
        m for m in rgbd_messages(SCENES[:2], image, depth) if name == "rgbd" or m[0] == image
    ]
    flags = ("-o", tmp_path / "out", "--params-file", ROOT / f"config/{name}.yaml")
    code, _, errors = cli("replay", SAMPLE_MODEL, write_messages(tmp_path / "in", messages), *flags)
    assert code == 0 and "warning" not in errors
    topic = "/yolo/detections_3d" if name == "rgbd" else "/yolo/detections"
    assert [labels(a) for a in read_results(tmp_path / "out", topic)] == [sorted(CLASS_NAMES)] * 2


def test_cameras_lie_in_the_nodes_namespace_and_a_topic_flag_replaces_one(replay, tmp_path):
    topics = ["/robot/front/image/compressed", "/other"]
    bag = write_bag(tmp_path / "in", PICTURES[:2], topics=topics)
    flags = ("--name", "robot/eyes", "--topic", "rear=/other")
    assert replay(bag, *flags, cameras=["front", "rear"])[0] == 0
    for camera in ("front", "rear"):
        assert len(read_results(tmp_path / "out", f"/robot/eyes/{camera}/detections")) == 2


def test_a_parameter_without_effect_is_named(replay, tmp_path):
    bag = write_bag(tmp_path / "in", PICTURES[:1])
    code, said = replay(bag, build_only=True, use_sim_time=True)
    assert code == 0 and "use_sim_time" not in said
    assert "build_only is for the live node" in said


@pytest.mark.parametrize(
    ("flags", "file", "message"),
    [
        ([], {"model": ""}, "a --params-file that sets `model`"),
        ([], {"score_threshold": 7}, "params.yaml: score_threshold is '7'"),
        ([], {"topic": "rgb/imge"}, "did you mean '/rgb/image'"),
        ([], {}, "several image topics"),
        ([], {**RGBD, "transport": "compressed"}, "does not go with transport compressed"),
        ([], {**RGBD, "depth_topic": "dept"}, "did you mean '/depth'"),
        ([], {**RGBD, "camera_info_topic": "info"}, "correct camera_info_topic"),
        ([], {"topic": "rgb/image", "cloud_topic": "points"}, "PointCloud2 topic /points"),
        ([], {**RGBD, "cloud_topic": "points"}, "only one of depth_topic and"),
        ([], {**RGBD, "depth_camera_info_topic": "i", "depth_is_aligned": True}, "only one of"),
        ([], {**RGBD, "object_sizes": ["ball=big"]}, "ball=big; give metres as LENGTHxWIDTH"),
        (["--topic", "/rgb/image"], {"cameras": ["a"]}, "--topic a=/rgb/image"),
        (["--topic", "a=/rgb/image", "--topic", "b=/depth"], RGBD, "set a.depth_topic"),
        ([], {"text": "model: m.onnx"}, "no ROS 2 parameter file, at 'model'"),
        ([], {"text": "/**: {ros_parameters: {batch: 1}}"}, "did you mean 'ros__parameters'"),
        ([], {"text": "/robot/eyes: {ros__parameters: {batch: 1}}"}, "only for /robot/eyes"),
        ([], {"text": "a: &a {ros__parameters: {batch: 1}}\n/**: *a"}, "alias"),
    ],
)
def test_a_fault_is_one_line_that_names_the_fix(replay, tmp_path, flags, file, message):
    code, said = replay(write_messages(tmp_path / "in", rgbd_messages(SCENES[:1])), *flags, **file)
    assert code == 2 and message in said and said.count("\n") == 1
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_it_needs_no_rclpy(tmp_path):
    bag, file = write_messages(tmp_path / "in", rgbd_messages(SCENES[:2])), tmp_path / "p.yaml"
    file.write_text(yaml.safe_dump({"yolo": {"ros__parameters": RGBD}}))
    script = "import sys; sys.modules.update(dict.fromkeys(['rclpy', 'vision_msgs', 'std_msgs']))\n"
    script += "from yolo_trt_ros.cli.main import main; sys.exit(main())"
    arguments = ["replay", SAMPLE_MODEL, bag, "-o", tmp_path / "out", "--params-file", file]
    subprocess.run([sys.executable, "-c", script, *arguments], check=True, cwd=ROOT)
    assert len(read_results(tmp_path / "out", "/yolo/detections_3d")) == 2


@pytest.mark.parametrize(
    ("heading", "line", "refusal"),
    [
        ("/**", "clases: [ball]", "did you mean 'classes'"),
        ("/**", "Score-Threshold: 0.5", "did you mean 'score_threshold'"),
        ("/**", "class_treshold: {ball: 0.5}", "did you mean 'class_thresholds'"),
        ("/**", "front: {topic: /a}", "`cameras` has no front"),
        ("yolo", "confidence: 0.5", "unknown parameter 'confidence'"),
        ("/**", "robot_description: x, scan_topic: scan, update_rate: 5, frame_id: a", ""),
    ],
)
def test_an_unknown_parameter_is_refused_unless_it_may_be_another_nodes(
    cli, tmp_path, heading, line, refusal
):
    (params := tmp_path / "p.yaml").write_text(f"{heading}: {{ros__parameters: {{{line}}}}}")
    bag = write_bag(tmp_path / "in", [moving_scene(0, 160, 120).picture])
    code, _, errors = cli(
        "replay", SAMPLE_MODEL, bag, "--params-file", params, "-o", tmp_path / "out"
    )
    assert code == (2 if refusal else 0) and refusal in errors

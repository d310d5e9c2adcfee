"""`export-triton`, and `triton://` models on the real server."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import yaml

from support import planted
from support.bags import write_bag
from support.graphs import planted_model, with_dynamic_batch, with_io
from support.reference import agreement, detect_photos, expected_results
from support.scenes import assert_finds_scene
from support.triton import Server, free_port
from yolo_trt_ros import Detector
from yolo_trt_ros.cli.main import main
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene

SCENE = moving_scene(1)
NAMES = ['say "ball"', "back\\slash", "Kegel ü 🎳"]
PROTOCOLS = ["grpc", "http"]


def export(model, repository, *flags):
    assert main(["export-triton", str(model), "-o", str(repository), *map(str, flags)]) == 0


def parsed_config(folder):
    """By Triton's own definition of the format."""
    from google.protobuf import text_format

    definition = pytest.importorskip("tritonclient.grpc.model_config_pb2")
    return text_format.Parse((folder / "config.pbtxt").read_text(), definition.ModelConfig())


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("triton")
    server = Server(repository := folder / "repository")
    (folder / "names.txt").write_text("\n".join(NAMES))
    export(SAMPLE_MODEL, repository, "--labels", folder / "names.txt")
    export(with_dynamic_batch(SAMPLE_MODEL, folder / "any batch.onnx"), repository, "--batch", 4)
    bytes_in = with_io(SAMPLE_MODEL, folder / "bytes.onnx", np.uint8, (np.float32,) * 2, True, True)
    export(bytes_in, repository, "--precision", "fp32")
    yield server.start()
    server.stop()


@pytest.fixture
def own_server(tmp_path):
    server = Server(tmp_path / "repository")
    yield server
    server.stop()


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.parametrize("name", ["shapes", "any_batch", "bytes"])
@pytest.mark.slow
def test_a_served_model_finds_the_scene_from_any_thread(server, name, protocol):
    detector = Detector(server.address(name, protocol))
    results = detector.detect([SCENE.picture] * 2)
    with ThreadPoolExecutor(1) as other:
        results += other.submit(detector.detect, [SCENE.picture]).result()
    for result in results:
        assert_finds_scene(SCENE, result.class_ids, result.boxes, result.masks)
    assert detector.backend == "triton"
    assert list(detector.class_names) == (NAMES if name == "shapes" else ["ball", "crate", "cone"])


def test_the_config_has_the_models_types_and_batches_only_where_it_can(tmp_path):
    export(with_dynamic_batch(SAMPLE_MODEL, tmp_path / "any.onnx"), tmp_path, "--batch", 4)
    bytes_in = with_io(
        SAMPLE_MODEL, tmp_path / "bytes.onnx", np.uint8, (np.float32,) * 2, True, True
    )
    export(bytes_in, tmp_path)
    batched, fixed = parsed_config(tmp_path / "any"), parsed_config(tmp_path / "bytes")
    assert (batched.name, batched.backend, batched.max_batch_size) == ("any", "onnxruntime", 4)
    assert batched.HasField("dynamic_batching") and not fixed.HasField("dynamic_batching")
    assert [t.dims for t in (*batched.input, *batched.output)] == [
        [3, 192, 256],
        [23, 1008],
        [16, 48, 64],
    ]
    assert (fixed.max_batch_size, fixed.input[0].dims) == (0, [1, 192, 256, 3])
    assert "data_type: TYPE_UINT8" in str(fixed.input[0]) and "TYPE_FP32" in str(batched.input[0])
    assert (tmp_path / "any/labels.txt").read_text() == "ball\ncrate\ncone\n"
    described = Detector(
        tmp_path / "any/1/model.onnx", "onnxruntime", description=tmp_path / "any/description.yaml"
    )
    assert len(described.detect([SCENE.picture])[0]) == 3


@pytest.mark.gpu
def test_a_plan_is_exported_with_the_batch_that_it_was_built_for(tmp_path):
    graph = with_dynamic_batch(SAMPLE_MODEL, tmp_path / "any.onnx")
    export(graph, tmp_path, "--format", "plan", "--batch", 4)
    config = (tmp_path / "any/config.pbtxt").read_text()
    assert 'backend: "tensorrt"' in config and "max_batch_size: 4" in config
    assert "dims: [3, 192, 256]" in config and "dims: [23, 1008]" in config
    assert len(Detector(tmp_path / "any/1/model.plan").detect([SCENE.picture])[0]) == 3


def test_a_darknet_model_keeps_its_anchors_and_preprocessing(data, photos, own_server):
    cfg = data / "models/yolo-fastest-1.1.cfg"
    export(cfg, own_server.repository, "--precision", "fp32", "--labels", "coco")
    detector = Detector(own_server.start().address("yolo-fastest-1.1"))
    expected = expected_results(data, "yolo-fastest-1.1")
    assert agreement(detect_photos(detector, photos), expected).share >= 0.99
    assert detector.class_names[0] == "person"


def test_a_description_may_name_a_served_model_and_the_commands_take_it(server, cli, tmp_path):
    (tmp_path / "m.yaml").write_text(yaml.safe_dump({"model": server.address("any_batch")}))
    code, output, _ = cli("inspect", tmp_path / "m.yaml")
    assert code == 0 and "yolov8 (segment, 3 classes)" in output
    bag = write_bag(tmp_path / "in", [SCENE.picture] * 3)
    assert (
        "3 frames, 9 detections" in cli("replay", tmp_path / "m.yaml", bag, "-o", tmp_path / "o")[1]
    )


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_wrong_name_lists_the_served_models(server, protocol):
    with pytest.raises(ValueError, match=r"did you mean 'shapes'.*has any_batch, bytes, shapes"):
        Detector(server.address("shape", protocol))


def test_other_faults_name_the_fix(cli, tmp_path):
    pytest.importorskip("tritonclient.grpc")
    export(SAMPLE_MODEL, tmp_path)
    nobody = f"triton://127.0.0.1:{free_port()}/shapes"
    for arguments, message in (
        (["inspect", nobody], "no Triton server answers"),
        (["inspect", "triton://127.0.0.1/shapes"], "write triton://HOST:PORT/NAME"),
        (["bench", nobody, "--backend", "onnxruntime"], "use backend triton"),
        (["export-triton", nobody, "-o", tmp_path], "cannot be exported"),
        (["export-triton", SAMPLE_MODEL, "-o", tmp_path], "exists already"),
        (["export-triton", SAMPLE_MODEL, "-o", tmp_path, "--name", "../up"], "no name for a model"),
    ):
        code, _, errors = cli(*arguments)
        assert code == 2 and message in errors and errors.count("\n") == 1, errors
    assert [path.name for path in tmp_path.iterdir()] == ["shapes"]


@pytest.mark.parametrize("protocol", PROTOCOLS)
@pytest.mark.slow
def test_a_late_answer_is_never_taken_for_the_next_frames(server, protocol):
    detector = Detector(server.address("shapes", protocol), triton_timeout=1)
    (server.repository / "stalled").touch()
    try:
        with pytest.raises(ValueError, match=r"no result within 1 s.*triton_timeout"):
            detector.detect([moving_scene(5).picture])
    finally:
        (server.repository / "stalled").unlink()
    (result,) = detector.detect([SCENE.picture])
    assert_finds_scene(SCENE, result.class_ids, result.boxes, result.masks)


@pytest.mark.slow
def test_a_server_that_comes_back_with_another_model_is_not_believed(own_server, tmp_path):
    export(SAMPLE_MODEL, own_server.repository)
    own_server.start()
    noticing, idle = (Detector(own_server.address("shapes", p)) for p in ("http", "grpc"))
    own_server.stop()
    with pytest.raises(ValueError, match="gave no result"):
        noticing.detect([SCENE.picture])
    shutil.rmtree(own_server.repository / "shapes")
    other = planted_model(tmp_path / "m.onnx", {"output0": planted.yolov8()})
    export(other, own_server.repository, "--name", "shapes", "--precision", "fp32")
    own_server.start()
    for detector in (noticing, idle):
        with pytest.raises(ValueError, match="another model"):
            detector.detect([SCENE.picture])

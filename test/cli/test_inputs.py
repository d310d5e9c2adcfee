"""No command writes over a file that it reads."""

import shutil

import cv2
import onnx
import pytest

from support.bags import write_bag
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pictures").mkdir()
    cv2.imwrite("pictures/0.png", moving_scene(0).picture)
    for name in ("in", "other"):
        write_bag(tmp_path / name, [moving_scene(0).picture], "mcap")
    shutil.copy(SAMPLE_MODEL, "m.onnx")
    onnx.save(
        onnx.load(SAMPLE_MODEL), "split.onnx", save_as_external_data=True, location="split.data"
    )
    texts = {
        "names.txt": "a\nb\nc",
        "m.yaml": "model: m.onnx\nnames: names.txt",
        "n.cfg": "[net]",
        "n.weights": "0",
        "a.json": "{}",
    }
    for name, text in texts.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "link.json").symlink_to("in/in.mcap")
    return tmp_path


@pytest.mark.parametrize(
    "command",
    [
        "detect m.onnx in --json in/in.mcap",
        "detect m.onnx in/in.mcap --json in/metadata.yaml",
        "detect m.onnx in --json link.json",
        "detect m.onnx pictures --json pictures/0.png",
        "detect m.yaml pictures --json m.onnx",
        "detect m.yaml pictures --json names.txt",
        "detect split.onnx pictures --json split.data",
        "detect n.cfg pictures --json n.weights",
        "verify m.onnx m.onnx in --json in/in.mcap",
        "verify split.onnx m.onnx pictures --json m.onnx",
        "compare other in --junit in/in.mcap",
        "bench m.onnx --labels names.txt --json names.txt",
        "eval m.onnx pictures a.json --json pictures/0.png",
        "eval m.onnx pictures a.json --json a.json",
        "convert m.yaml -o m.onnx",
        "convert m.onnx -o new.onnx --precision int8 --calibration in --write-cache in/in.mcap",
        "describe m.yaml pictures -o m.yaml",
        "describe m.onnx in -o in/metadata.yaml",
    ],
)
@pytest.mark.slow
def test_an_input_is_refused_as_an_output(cli, folder, command):
    def files():
        return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}

    before = files()
    code, output, errors = cli(*command.split())
    assert (code, output) == (2, "") and "is an input of this command" in errors
    assert files() == before


def test_a_report_beside_the_inputs_may_be_written_again(cli, folder):
    for _ in range(2):
        assert cli("detect", "m.onnx", "pictures", "in", "--json", "pictures/found.json")[0] == 0

"""The cache under damage, contention and a full disk; and the check before an engine enters it."""

import dataclasses
import json
import logging
import resource
import shutil
import subprocess
import sys
import time

import onnx
import pytest
from onnx import numpy_helper

from yolo_trt_ros import Detector
from yolo_trt_ros.backends.tensorrt.log import tensorrt_logger
from yolo_trt_ros.engines import cache
from yolo_trt_ros.gpu.context import the_gpu
from yolo_trt_ros.models.source import source_of
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene
from yolo_trt_ros.settings.groups import ModelSettings

pytestmark = pytest.mark.gpu
PICTURE = moving_scene(0).picture


@pytest.fixture
def builds(caplog):
    """Opens a model, and says whether that built an engine."""

    def open_it(model, cache_dir, **options):
        caplog.clear()
        caplog.set_level(logging.INFO, "yolo_trt_ros")
        with Detector(model, cache_dir=cache_dir, **options) as detector:
            assert len(detector.detect([PICTURE])[0]) == 3
        return "built an" in caplog.text

    return open_it


def start_build(cache_dir):
    command = [
        sys.executable,
        "-m",
        "yolo_trt_ros",
        "build",
        SAMPLE_MODEL,
        "--cache-dir",
        cache_dir,
    ]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def test_the_key_is_the_content_and_the_options(builds, tmp_path):
    copy = shutil.copy(SAMPLE_MODEL, tmp_path / "copy.onnx")
    assert builds(SAMPLE_MODEL, tmp_path)
    assert not builds(copy, tmp_path, labels=["a", "b", "c"], score_threshold=0.5)
    assert builds(copy, tmp_path, precision="fp32")
    model = onnx.load(copy)
    model.doc_string = "changed"
    onnx.save(model, copy)
    assert builds(copy, tmp_path)


@pytest.mark.parametrize("damaged", ["engines/*.engine", "engines/*.json", "kernels/*", "rtx/*"])
def test_a_damaged_entry_is_made_again(builds, tmp_path, damaged):
    builds(SAMPLE_MODEL, tmp_path)
    for path in [*tmp_path.glob(damaged), *tmp_path.glob("timings/*")]:
        path.write_bytes(path.read_bytes()[:-99])
    assert builds(SAMPLE_MODEL, tmp_path) == damaged.startswith("engines")
    assert not builds(SAMPLE_MODEL, tmp_path)


def test_an_entry_that_tensorrt_refuses_is_built_again(builds, tmp_path):
    from yolo_trt_ros.backends.tensorrt.engine_file import new_engine, read_engine, write_engine

    builds(SAMPLE_MODEL, tmp_path)
    (path,) = tmp_path.glob("engines/*.engine")
    entry = read_engine(path)
    facts = {key: value for key, value in entry.record.items() if key != "sha256"}
    write_engine(path, new_engine(b"stale" * 999, entry.metadata, facts))
    assert builds(SAMPLE_MODEL, tmp_path)


def test_two_processes_build_once(tmp_path):
    outputs = [
        process.communicate()[0] for process in [start_build(tmp_path), start_build(tmp_path)]
    ]
    assert sum("built an" in output for output in outputs) == 1
    assert all("100% fp16" in output for output in outputs)


def test_a_kill_during_a_build_leaves_no_entry_no_lock_and_no_builder(builds, tmp_path):
    with start_build(tmp_path) as process:
        next(line for line in process.stdout if "building an" in line)
        time.sleep(1)
        process.kill()
        # The pipe ends only when the builder, which shares it, has ended too.
        process.communicate(timeout=20)
    assert not list(tmp_path.glob("engines/*.engine"))
    assert builds(SAMPLE_MODEL, tmp_path)


def test_an_unwritable_cache_costs_only_the_caching(builds, tmp_path, caplog):
    (tmp_path / "file").touch()
    assert builds(SAMPLE_MODEL, tmp_path / "file/cache")
    assert "cannot cache the engine" in caplog.text


def test_a_full_disk_leaves_nothing_half_written(tmp_path):
    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, 200_000))

    command = [
        sys.executable,
        "-B",
        "-m",
        "yolo_trt_ros",
        "bench",
        SAMPLE_MODEL,
        "--frames",
        "1",
        "--cache-dir",
        tmp_path,
    ]
    done = subprocess.run(command, capture_output=True, text=True, preexec_fn=small_disk)
    assert done.returncode == 0 and "cannot cache the engine" in done.stderr, done.stderr
    assert {path.suffix for path in (tmp_path / "engines").iterdir()} <= {".lock"}


def test_an_engine_that_disagrees_with_onnx_runtime_is_refused():
    from yolo_trt_ros.convert.conversion import FloatGraph
    from yolo_trt_ros.engines.builder import build_plan
    from yolo_trt_ros.engines.checked_build import check_plan
    from yolo_trt_ros.gpu.context import in_context
    from yolo_trt_ros.settings.groups import BuildSettings

    reference, wrong = FloatGraph(source_of(ModelSettings(SAMPLE_MODEL))), onnx.load(SAMPLE_MODEL)
    kernel = [tensor for tensor in wrong.graph.initializer if len(tensor.dims) == 4][-8]
    kernel.CopyFrom(
        numpy_helper.from_array(numpy_helper.to_array(kernel)[::-1].copy(), kernel.name)
    )
    plan = in_context(build_plan)(
        wrong.SerializeToString(), reference.network.inputs, BuildSettings()
    )
    with pytest.raises(ValueError, match=r"disagrees with ONNX Runtime.*refused"):
        check_plan(plan, reference, BuildSettings())


def test_another_count_of_multiprocessors_or_another_converter_builds_again(
    tmp_path, monkeypatch, builds
):
    assert builds(SAMPLE_MODEL, tmp_path) and not builds(SAMPLE_MODEL, tmp_path)
    fewer = dataclasses.replace(the_gpu(), multiprocessors=4)
    monkeypatch.setattr(cache, "the_gpu", lambda: fewer)
    assert builds(SAMPLE_MODEL, tmp_path)
    monkeypatch.setattr(cache, "CONVERTER_REVISION", 99)
    assert builds(SAMPLE_MODEL, tmp_path)


def test_an_engine_from_more_multiprocessors_is_refused(cli, tmp_path, caplog):
    assert cli("build", SAMPLE_MODEL, "-o", engine := tmp_path / "m.engine")[0] == 0
    record = json.loads((path := tmp_path / "m.engine.json").read_text())
    path.write_text(json.dumps({**record, "multiprocessors": record["multiprocessors"] + 4}))
    with pytest.raises(ValueError, match=r"multiprocessors.*power mode"):
        Detector(engine)
    logger, words = (
        tensorrt_logger(),
        "Using an engine plan file across different models of devices",
    )
    logger.log(logger.Severity.WARNING, words)
    assert words in caplog.text

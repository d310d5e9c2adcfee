"""`replay` of many bags on this machine."""

import json
import os
import shutil
import signal
import subprocess
import sys
from types import SimpleNamespace

import onnx
import pytest

from support.bags import read_results, serialised, stored_messages, write_bag, write_messages
from support.many_bags import (
    assert_equal_single_replays,
    start_replay,
    statuses,
    summary_of,
    worker_in_mid_bag,
    write_bags,
)
from yolo_trt_ros.offline.many_bags import job
from yolo_trt_ros.offline.replay import ReplayOptions
from yolo_trt_ros.sample import SAMPLE_MODEL
from yolo_trt_ros.sample.scene import moving_scene
from yolo_trt_ros.settings.config import Config

pytestmark = pytest.mark.slow

NAMES = ["robot 1/monday", "robot 2/monday", "tuesday #2"]


@pytest.fixture
def bags(tmp_path):
    return write_bags(tmp_path / "bags", NAMES)


@pytest.fixture
def replay(cli, tmp_path):
    return lambda *arguments: cli("replay", *arguments, "-o", tmp_path / "out", "--threads", 1)


@pytest.mark.parametrize("jobs", [1, 2])
def test_each_result_is_that_of_a_single_replay(cli, replay, bags, tmp_path, jobs):
    flags = ("--jobs", jobs, "--tracking", "--json", tmp_path / "copy.json")
    code, table, progress = replay(SAMPLE_MODEL, bags, *flags)
    assert code == 0 and "[3/3]" in progress and "3 done, 0 skipped, 0 failed" in table
    assert table.splitlines()[3].split()[:6] == ["tuesday", "#2", "done", "4", "12", "0"]
    summary = json.loads((tmp_path / "copy.json").read_text())
    assert [(bag["name"], bag["frames"]) for bag in summary["bags"]] == [(n, 4) for n in NAMES]
    for name in NAMES:  # SQLite reads # as the end of a path
        shutil.move(tmp_path / "out" / name, tmp_path / "out" / name.replace("#", ""))
        shutil.move(bags / name, bags / name.replace("#", ""))
    plain = [name.replace("#", "") for name in NAMES]
    assert_equal_single_replays(cli, bags, tmp_path / "out", plain, "--tracking")


@pytest.mark.parametrize(("asked", "on_the_cpu"), [(0, 3), (2, 2)])
def test_only_a_model_on_the_cpu_gets_a_workers_share_of_the_cores(
    backend, asked, on_the_cpu, monkeypatch
):
    monkeypatch.setattr(job, "LoadedModel", lambda config, shapes: config)
    values = Config(SAMPLE_MODEL, backend=backend, threads=asked)
    settings = job.Job(values, ReplayOptions(), cores=3).load(SimpleNamespace(shapes=[]))
    assert settings.threads == (asked if backend == "tensorrt" else on_the_cpu)


def test_bad_bags_fail_alone_and_are_named(replay, bags, tmp_path):
    (bags / "empty").mkdir()
    (bags / "empty/metadata.yaml").touch()
    (bags / "noise.bag").write_bytes(b"noise")
    write_bag(bags / "blind", [b"\0\1\0\0"])
    write_bag(bags / "stereo", [moving_scene(0).picture], topics=["/left", "/right"])
    code, table, progress = replay(SAMPLE_MODEL, bags)
    bad = {"empty": "no .mcap", "noise": "ROS 1", "blind": "no frame", "stereo": "/left, /right"}
    assert code == 2 and "3 done, 0 skipped, 4 failed" in table
    for name, cause in bad.items():
        assert cause in summary_of(tmp_path / "out")[name]["error"]
        assert f"{name}: failed" in progress and not (tmp_path / "out" / name).exists()


def test_a_bad_model_is_said_once_and_not_for_every_bag(replay, bags, tmp_path):
    code, _, errors = replay(SAMPLE_MODEL, bags, "--classes", "bal", "--jobs", 2)
    assert code == 2 and len(errors.splitlines()) == 1 and "ball" in errors
    assert not (tmp_path / "out").exists()


def test_a_second_run_does_only_what_is_missing(replay, bags, tmp_path):
    model, out = shutil.copy(SAMPLE_MODEL, tmp_path / "moved.onnx"), tmp_path / "out"
    assert replay(SAMPLE_MODEL, bags)[0] == 0
    kept = (out / NAMES[0] / "metadata.yaml").stat().st_mtime_ns
    shutil.rmtree(out / NAMES[1])
    assert replay(model, shutil.copytree(bags, tmp_path / "copied"))[0] == 0
    assert list(statuses(out).values()) == ["skipped", "done", "skipped"]
    assert summary_of(out)[NAMES[0]]["detections"] == 12
    assert (out / NAMES[0] / "metadata.yaml").stat().st_mtime_ns == kept


@pytest.mark.parametrize("change", ["parameter", "labels", "recording"])
def test_results_of_anything_else_are_neither_skipped_nor_lost(replay, tmp_path, change):
    bags, result = write_bags(tmp_path / "bags", ["a"]), tmp_path / "out/a"
    (labels := tmp_path / "names.txt").write_text("a\nb\nc")
    arguments = [SAMPLE_MODEL, bags, "--labels", labels]
    assert replay(*arguments)[0] == 0
    before = stored_messages(result)
    if change == "parameter":
        arguments += ["--classes", "a"]
    elif change == "labels":
        labels.write_text("x\ny\nz")
    else:
        shutil.rmtree(bags / "a")
        write_bag(bags / "a", [moving_scene(9, 160, 120).picture] * 4, "mcap")
    code, table, _ = replay(*arguments)
    assert code == 2 and "--redo" in table and stored_messages(result) == before
    assert replay(*arguments, "--redo")[0] == 0 and stored_messages(result) != before
    assert sorted(path.name for path in result.parent.iterdir()) == ["a", "summary.json"]


def test_redo_replaces_neither_an_input_nor_a_strangers_folder(cli, replay, bags, tmp_path):
    (theirs := tmp_path / "out" / NAMES[0] / "notes.txt").parent.mkdir(parents=True)
    theirs.write_text("mine")
    code, table, _ = replay(SAMPLE_MODEL, bags, "--redo", "--with-input")
    assert code == 2 and "is in the way" in table and theirs.read_text() == "mine"
    code, _, errors = replay(SAMPLE_MODEL, tmp_path / "out", "--redo")
    assert code == 2 and "is an input" in errors


def test_bags_by_name_with_the_model_in_the_parameter_file(replay, bags, tmp_path):
    (params := tmp_path / "p.yaml").write_text(
        f"/**: {{ros__parameters: {{model: {SAMPLE_MODEL}}}}}"
    )
    assert replay(bags / NAMES[0], bags / NAMES[2], "--params-file", params)[0] == 0
    assert statuses(tmp_path / "out") == {"monday": "done", "tuesday #2": "done"}
    code, _, errors = replay(SAMPLE_MODEL, bags / NAMES[0], bags / NAMES[1])
    assert code == 2 and "both called monday" in errors


def test_a_folder_of_storage_files_stays_one_bag(replay, bags, tmp_path):
    (bags / NAMES[0] / "metadata.yaml").unlink()
    code, _, errors = replay(SAMPLE_MODEL, bags / NAMES[0], "--jobs", 2)
    assert code == 0 and "--jobs has no effect" in errors
    assert len(read_results(tmp_path / "out")) == 4


def test_results_within_the_folder_of_bags_are_not_taken_for_bags(cli, bags):
    for _ in range(2):
        assert cli("replay", SAMPLE_MODEL, bags, "-o", bags / "results")[0] == 0
    assert statuses(bags / "results") == dict.fromkeys(NAMES, "skipped")


def test_a_worker_that_is_killed_in_mid_bag_loses_nothing(cli, tmp_path):
    pytest.importorskip("psutil")
    bags, out = write_bags(tmp_path / "bags", "abc", 200), tmp_path / "out"
    with start_replay(bags, "-o", out, "--jobs", 2, "--threads", 1, "--tracking") as run:
        worker_in_mid_bag([run.pid], out).kill()
        assert "its worker died" in run.communicate()[1] and run.returncode == 0
    assert_equal_single_replays(cli, bags, out, "abc", "--tracking")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_run_leaves_no_worker_and_goes_on_later(cli, replay, tmp_path, stop):
    pytest.importorskip("psutil")
    bags, out = write_bags(tmp_path / "bags", "ab", 300), tmp_path / "out"
    with start_replay(bags, "-o", out) as run:
        worker = worker_in_mid_bag([run.pid], out)
        run.send_signal(stop)
        assert "Traceback" not in run.communicate(timeout=20)[1]
    assert not worker.is_running() or worker.status() == "zombie"
    assert not list(out.glob("[.b]*"))
    assert replay(SAMPLE_MODEL, bags)[0] == 0 and statuses(out)["b"] == "done"
    assert [len(read_results(out / name)) for name in "ab"] == [300, 300]


def loose_file(path, start=100, frames=2):
    picture = moving_scene(0, 160, 120).picture
    sent = [
        ("/image", "Image", start + k / 10, serialised(picture, start + k / 10))
        for k in range(frames)
    ]
    path.parent.mkdir(parents=True, exist_ok=True)
    bag = write_messages(path.with_name("scratch"), sent, "mcap")
    (bag / "scratch.mcap").rename(path)
    shutil.rmtree(bag)


def test_each_recording_is_run_by_itself_and_only_parts_belong_together(replay, tmp_path):
    bags = write_bags(tmp_path / "bags", ["day1/run1", "day1/run2", "day1/run2/inner"], 2)
    for name, start in {
        "day1/clip": 100, "two/alice": 100, "two/bob": 100.2, "numbered/robot_0": 100,
        "numbered/robot_1": 100, "split/run_0": 100, "split/run_1": 100.2, "mixed/run_0": 100,
        "mixed/run_1": 100.2, "mixed/other": 100,
    }.items():  # fmt: skip
        loose_file(bags / f"{name}.mcap", start)
    for _ in range(2):
        assert replay(SAMPLE_MODEL, bags)[0] == 0
        frames = {name: bag["frames"] for name, bag in summary_of(tmp_path / "out").items()}
        alone = "day1/clip day1/run1 day1/run2 day1/run2/inner two/alice two/bob numbered/robot_0 numbered/robot_1 mixed/other"
        assert frames == {**dict.fromkeys(alone.split(), 2), "split": 4, "mixed/run": 4}
    shutil.rmtree(tmp_path / "out")
    assert replay(SAMPLE_MODEL, bags / "two")[0] == 0 and list(statuses(tmp_path / "out")) == [
        "alice",
        "bob",
    ]


def test_a_dead_link_is_refused(replay, bags, tmp_path):
    (bags / "gone").symlink_to(tmp_path / "unmounted")
    (bags / "notes.txt").symlink_to(tmp_path / "unmounted")
    code, table, _ = replay(SAMPLE_MODEL, bags)
    assert code == 2 and "dead link" in table and "3 done, 0 skipped, 1 failed" in table


@pytest.mark.parametrize("flags", [[], ["--storage", "sqlite3"]])
def test_redo_replaces_only_what_we_wrote(replay, tmp_path, flags):
    bags, result = write_bags(tmp_path / "bags", ["a"]), tmp_path / "out/a"
    assert replay(SAMPLE_MODEL, bags)[0] == 0
    (
        shutil.copytree(result, tmp_path / "kept"),
        shutil.copytree(tmp_path / "kept", result / "baseline"),
    )
    (result / "notes.txt").write_text("mine")
    assert replay(SAMPLE_MODEL, bags, "--classes", "ball", "--redo", *flags)[0] == 0
    assert len(read_results(result)[0].detections) == 1 and len(list(result.iterdir())) == 4
    assert (result / "notes.txt").read_text() == "mine"
    assert stored_messages(result / "baseline") == stored_messages(tmp_path / "kept")


@pytest.mark.parametrize("damage", ["a/a.mcap", "b/b.db3", "a part is missing"])
def test_a_bag_that_is_cut_short_keeps_its_own_status(replay, tmp_path, damage):
    bags, name = write_bags(tmp_path / "bags", "ab", 60), damage[0]
    if "/" in damage:
        os.truncate(bags / damage, (bags / damage).stat().st_size // 2)
    else:
        metadata = bags / "a/metadata.yaml"
        metadata.write_text(metadata.read_text().replace("  - a.mcap", "  - a.mcap\n  - a_1.mcap"))
    for _ in range(2):
        code, table, _ = replay(SAMPLE_MODEL, bags, "--no-masks")
        assert (
            code == 2 and statuses(tmp_path / "out")[name] == "incomplete" and "cut short" in table
        )


@pytest.mark.parametrize("change", ["our code", "the hub's model"])
def test_nothing_is_skipped_after_a_change_that_no_argument_shows(tmp_path, change):
    pytest.importorskip("huggingface_hub")
    package = shutil.copytree(SAMPLE_MODEL.parents[1], tmp_path / "yolo_trt_ros")
    repository = tmp_path / "hub/models--owner--repo"
    (repository / "refs").mkdir(parents=True)
    environment = {**os.environ, "HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"}
    write_bags(tmp_path / "bags", ["a"])

    def run(commit):
        (repository / "refs/main").write_text(commit * 40)
        (folder := repository / "snapshots" / (commit * 40)).mkdir(parents=True, exist_ok=True)
        model = onnx.load(SAMPLE_MODEL)
        model.doc_string = commit
        onnx.save(model, folder / "m.onnx")
        command = [
            sys.executable,
            "-m",
            "yolo_trt_ros",
            "replay",
            "hf://owner/repo/m.onnx",
            "bags",
            "-o",
            "out",
        ]
        subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        return statuses(tmp_path / "out")["a"]

    assert [run("a"), run("a")] == ["done", "skipped"]
    if change == "our code":
        with (package / "runners/cpu/nms.py").open("a") as file:
            file.write("# mended\n")
    assert run("a" if change == "our code" else "b") == "failed"


def test_a_worker_ends_with_its_parent(tmp_path):
    psutil = pytest.importorskip("psutil")
    bags, out = write_bags(tmp_path / "bags", ["a"], 1500), tmp_path / "out"
    with start_replay(bags, "-o", out, "--threads", 1) as run:
        worker = worker_in_mid_bag([run.pid], out)
        run.kill()
        psutil.wait_procs([worker], 10)
    assert not worker.is_running() or worker.status() == "zombie"
    assert not (out / "a").exists()

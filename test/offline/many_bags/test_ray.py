"""`replay --ray` on a real cluster of two nodes."""

import os
import socket
import subprocess

import pytest

from support.many_bags import (
    assert_equal_single_replays,
    start_replay,
    statuses,
    worker_in_mid_bag,
    write_bags,
)
from support.ray_cluster import ENVIRONMENT, ray_cluster
from yolo_trt_ros.sample import SAMPLE_MODEL

pytestmark = pytest.mark.slow

pytest.importorskip("ray")
pytest.importorskip("psutil")


@pytest.fixture(scope="module")
def cluster():
    with ray_cluster() as cluster:
        yield cluster


@pytest.fixture
def start(cluster, tmp_path):
    """With paths that mean nothing in a worker's own working folder."""
    options = {"cwd": tmp_path, "env": {**os.environ, **ENVIRONMENT}, "stdout": subprocess.PIPE}
    arguments = ("bags", "-o", "out", "--ray", cluster.address, "--tracking")
    return lambda *flags: start_replay(*arguments, *flags, **options)


def test_results_equal_single_replays_and_a_bad_bag_fails_alone(cli, start, tmp_path):
    bags, out = write_bags(tmp_path / "bags", "abcd"), tmp_path / "out"
    (bags / "bad.bag").write_bytes(b"noise")
    for status in ("done", "skipped"):
        with start() as run:
            assert "bad: failed" in run.communicate()[1] and run.returncode == 2
        assert statuses(out) == {**dict.fromkeys("abcd", status), "bad": "failed"}
    assert_equal_single_replays(cli, bags, out, "abcd", "--tracking")


def test_both_nodes_work_and_each_worker_keeps_its_model(cluster, start, tmp_path):
    write_bags(tmp_path / "bags", "abcdef", 100)
    nodes_of_workers = {}
    # A model that is loaded on the CPU warns of this flag.
    with start("--backend", "onnxruntime", "--workspace-mb", 64) as run:
        while run.poll() is None:
            if worker := worker_in_mid_bag([cluster.pid], tmp_path / "out", seconds=0.2):
                nodes_of_workers[worker.pid] = worker.ppid()
        assert run.communicate()[1].count("`workspace_mb` has no effect") == 2
    assert run.returncode == 0 and len(set(nodes_of_workers.values())) == 2


def test_a_worker_that_is_killed_in_mid_bag_loses_nothing(cli, cluster, start, tmp_path):
    bags, out = write_bags(tmp_path / "bags", "abc", 200), tmp_path / "out"
    with start() as run:
        worker_in_mid_bag([cluster.pid], out).kill()
        assert "its worker died" in run.communicate()[1] and run.returncode == 0
    assert_equal_single_replays(cli, bags, out, "abc", "--tracking")


def test_an_address_without_a_cluster_is_named_at_once(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    bags = write_bags(tmp_path / "bags", "a")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        code, _, errors = cli("replay", SAMPLE_MODEL, bags, "-o", tmp_path / "o", "--ray", address)
    assert code == 2 and f"no Ray cluster answers at {address}" in errors

import os
import subprocess
import sys

import pytest

from support.packages import side_installed

BUILD = """
import sys
from yolo_trt_ros.backends.onnxruntime import OnnxRuntimeNetwork
from yolo_trt_ros.engines.builder import build_plan
from yolo_trt_ros.settings.groups import BuildSettings

graph = open(sys.argv[1], "rb").read()
options = BuildSettings(sys.argv[2], batch=2, workspace_mb=1024)
print(len(build_plan(graph, OnnxRuntimeNetwork(graph).inputs, options, offline_target="SM86")))
"""


@pytest.fixture
def assert_builds():
    """With the real TensorRT-RTX builder, which needs no GPU in this version."""

    def build(graph, precision):
        folder = side_installed(
            "tensorrt-rtx-cu13-libs==1.7.1.116", "tensorrt-rtx-cu13-bindings==1.7.1.116"
        )
        script = f"import sys; sys.path.insert(0, {str(folder)!r}); sys.modules['tensorrt'] = None{BUILD}"
        done = subprocess.run(
            [sys.executable, "-c", script, graph, precision],
            capture_output=True,
            text=True,
            env=os.environ,
        )
        assert done.returncode == 0, done.stderr[-1500:]
        assert int(done.stdout) > 10_000

    return build
